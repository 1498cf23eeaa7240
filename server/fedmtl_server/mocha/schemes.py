"""The variants of MOCHA. They differ only in the centre and step that each site is given.

Here V (K, d) holds the sites' vectors times their weights, and X their last local solutions.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.methods.mocha import MochaOptions
from fedmtl_server.mocha.regulariser import Regulariser

_RELAXATION = 1.6
# τ moves until the coordinator's term of the gap is this share of the sites' terms...
_BALANCE = 0.3
# ...by this power of the imbalance, which fades after some candidates, so that τ settles.
_EAGERNESS = 0.2
_SETTLING = 40


@dataclass(frozen=True)
class Plain:
    """Algorithm 1 of the published method: W = ΣV/λ, with an Ω step every so many rounds."""

    models: Array
    covariance: Array
    rounds: int = 0
    kind: Literal["plain"] = "plain"

    @classmethod
    def start(cls, regulariser: Regulariser, options: MochaOptions, models: Array) -> Self:
        if options.omega is None:
            return cls(models, regulariser.covariance(models, 1))
        return cls(models, np.asarray(np.linalg.inv(options.omega)))

    def problems(
        self,
        asked: Indices,
        _: Array,
        vectors: Array,
        regulariser: Regulariser,
        sigma: float | None,
    ) -> tuple[Array, Array]:
        """τ_k = σ′·Σ_kk/λ and c_k = w_k − τ_k·v_k, with σ′ = max_k Σ_j |Σ_kj|/Σ_kk over `asked`."""
        coupling = regulariser.coupling(self.covariance)[np.ix_(asked, asked)]
        diagonal = coupling.diagonal()
        steps = (sigma or (np.abs(coupling).sum(axis=1) / diagonal).max()) * diagonal
        return self.models[asked] - steps[:, None] * vectors[asked], steps

    def advance(
        self,
        _: Array,
        vectors: Array,
        regulariser: Regulariser,
        options: MochaOptions,
        balance: float | None,
    ) -> Self:
        rounds, covariance = self.rounds + 1, self.covariance
        models = regulariser.coupling(covariance) @ vectors
        omega_steps, remainder = divmod(rounds, options.rounds_per_omega)
        if not remainder:
            # W cannot leave the range of Σ, so ε must fall slowly enough for that range to turn.
            covariance = regulariser.covariance(models, SM[0] / omega_steps ** SM[1])
            models = regulariser.coupling(covariance) @ vectors
        return type(self)(models, covariance, rounds)

    def resume(self, kept: Mask, _: Array, vectors: Array, regulariser: Regulariser) -> Self:
        """Carry on among the sites kept, under a regulariser that may have changed."""
        covariance = self.covariance[np.ix_(kept, kept)]
        return type(self)(regulariser.coupling(covariance) @ vectors, covariance)


SM = [1e-2, 2]


@dataclass(frozen=True)
class Accelerated:
    """Douglas-Rachford splitting (ADMM), over-relaxed, with a step τ that tunes itself.

        Z = prox_τR(X + τV)        c_k = x_k − τ·v_k + ρ·(z_k − x_k)

    The multipliers V carry the momentum from round to round. Only the rows of the sites that
    answer move, which is the block-coordinate form of the same iteration.
    """

    models: Array
    step: float
    tunings: int = 0
    kind: Literal["accelerated"] = "accelerated"

    @classmethod
    def start(cls, regulariser: Regulariser, options: MochaOptions, models: Array) -> Self:
        return cls(models, (regulariser.lam / regulariser.relationship.pooling_lam) ** -0.5)

    def problems(
        self, asked: Indices, solutions: Array, vectors: Array, _: Regulariser, sigma: float | None
    ) -> tuple[Array, Array]:
        centres = solutions - self.step * vectors + _RELAXATION * (self.models - solutions)
        return centres[asked], np.full(len(asked), self.step)

    def advance(
        self,
        solutions: Array,
        vectors: Array,
        regulariser: Regulariser,
        options: MochaOptions,
        balance: float | None,
    ) -> Self:
        """A larger τ shrinks the coordinator's term of the gap, and a smaller one the sites'."""
        step, tunings = self.step, self.tunings
        if balance is not None:
            fading = options.share / (1 + (tunings * options.share / _SETTLING) ** 2)
            step *= min(max((balance / _BALANCE) ** _EAGERNESS, 0.5), 2) ** fading
            tunings += 1
        return type(self)(regulariser.prox(solutions + step * vectors, step), step, tunings)

    def resume(
        self, kept: Mask, solutions: Array, vectors: Array, regulariser: Regulariser
    ) -> Self:
        models = regulariser.prox(solutions + self.step * vectors, self.step)
        return replace(self, models=models, tunings=0)


Scheme = Plain | Accelerated
SCHEMES: dict[str, type[Scheme]] = {"plain": Plain, "accelerated": Accelerated}
