"""Dual coordinate ascent on the local problem, plain or accelerated, for any loss."""

import math

import numpy as np

from fedmtl_client.mocha.passes import accelerated_sweeps, compiled_step, sweep
from fedmtl_client.mocha.problem import Problem, Solution
from fedmtl_common.arrays import Array

# An accelerated pass uses a step at which the average row has this stiffness, τ′·s_i·‖x_i‖².
_STIFFNESS = 5.0
# Checking the gap costs about a pass, so checks grow further apart by this factor.
_PATIENCE = 1.5


class CoordinateSolver:
    def __init__(self, problem: Problem, seed: int, *, accelerated: bool) -> None:
        design, shares = problem.design, problem.shares
        norms = shares * np.einsum("ij,ij->i", design, design)
        self._problem, self._accelerated = problem, accelerated
        self._ascend = compiled_step(problem.loss)
        self._rows = (design, problem.target, shares, norms)
        self._draws = (np.arange(len(design)), np.array([seed], dtype=np.uint64))
        self._inner = _STIFFNESS / max(float(norms.mean()), 1e-100)
        self._duals = np.zeros(len(design))
        self._vector: Array = np.zeros(design.shape[1])
        self.model: Array = np.zeros(design.shape[1])
        """The primal point of the last pass."""

    def mean_loss(self, model: Array) -> float:
        return self._problem.mean_loss(model)

    def solve(self, centre: Array, step: float, passes: float, accuracy: float) -> Solution:
        problem, count = self._problem, len(self._duals)
        budget, done, stride = math.ceil(passes * count), 0, 2.0 if accuracy else passes
        while True:
            visits = min(math.ceil(stride) * count, budget - done)
            self._advance(centre, step, visits)
            done, stride = done + visits, stride * _PATIENCE
            # Summed afresh, so that rounding in the passes cannot build up in the certificate.
            self._vector = vector = (problem.shares * self._duals) @ problem.design
            conjugate = problem.mean_conjugate(self._duals)
            if done == budget:
                break
            offset = self.model - centre
            primal = problem.mean_loss(self.model) + offset @ offset / (2 * step)
            dual = -conjugate - vector @ (centre + step / 2 * vector)
            if primal - dual <= accuracy * primal:
                break
        return Solution(vector, conjugate, done / count)

    def _advance(self, centre: Array, step: float, visits: int) -> None:
        state = (self._ascend, self._rows, self._draws, self._duals)
        passes = visits // len(self._duals)
        plain = not self._accelerated or passes < 2
        if plain or not self._duals.any():
            self.model = centre + step * self._vector
        if plain:
            sweep(*state, self.model, step, visits)
        else:
            inner = min(step, self._inner)
            accelerated_sweeps(*state, self._vector.copy(), self.model, centre, step, inner, passes)
