"""The sites' summaries on the common scale, and their losses re-expanded about other points.

A summary is right only near the point where its site expanded the loss. But the outcome enters a
log likelihood only through a linear term, so the rest follows from where the rows lie, and the
summary's curvature gives their weighted mean and covariance. `docs/statistics.md` has the formulas.

Each site has coordinates ψ = design @ β in which the curvature at its own point is I.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedmtl_common.algebra import apply, whitening
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.methods.fusion import Summary
from fedmtl_common.mixed_model import Measured

_NORMAL_NODES, _NORMAL_WEIGHTS = np.polynomial.hermite_e.hermegauss(12)
_NORMAL_WEIGHTS = _NORMAL_WEIGHTS / _NORMAL_WEIGHTS.sum()
_PATH_NODES, _PATH_WEIGHTS = np.polynomial.legendre.leggauss(3)
# In the linear predictor's root mean square: the longest step of a point, since Newton's method
# overshoots on an exponential, and the furthest that two moments are trusted to describe the rows.
_LONGEST_STEP, _FURTHEST = 1.0, 2.5
# Undoing a Gaussian factor at most quadruples the rows' variance along it.
_LEAST_NARROWING = 0.25


class _Shape(NamedTuple):
    """Over a site's rows, the means (K, 1) of the log curvature, its slope and minus its bend."""

    log: Array
    slope: Array
    bend: Array
    across: Array
    """(K, r) the covariance of the rows with their predictor."""


@dataclass(frozen=True)
class Expansions:
    """K sites with about the same number r of directions."""

    sites: Indices
    design: Array
    """(K, r, d)"""
    estimate: Array
    """(K, r)"""
    noise: Array
    """(K, r) the variance of the noise in the score."""
    point: Array
    """(K, r) where the sites expanded their losses."""
    curved: Array
    """(K,) 1, or 0 for a summary that gives no point and is taken as it stands."""
    saturation: Array
    rows: Array
    tilt: Array
    flags: Array
    """(K, r, J) the columns of the terms that take two values, from 0 to 1; padded with 0."""

    @classmethod
    def of(
        cls, sites: Indices, summaries: Sequence[Summary], designs: Sequence[Array], scales: Array
    ) -> "Expansions":
        """`designs` are the directions on the common scale, and `scales` the residual variances."""
        flags = [_flags(summary) for summary in summaries]
        count, rank = len(sites), max(map(len, designs))
        design = np.zeros((count, rank, designs[0].shape[1]))
        marks = np.zeros((count, rank, max(each.shape[1] for each in flags)))
        estimate, noise, point = np.zeros((3, count, rank))
        for at, (summary, own, flag) in enumerate(zip(summaries, designs, flags, strict=True)):
            units, rows = (scales[at] * summary.variances) ** -0.5, slice(len(own))
            design[at, rows], estimate[at, rows] = own * units[:, None], summary.estimate * units
            marks[at, rows, : flag.shape[1]] = flag * units[:, None]
            noise[at, rows] = 0 if summary.noise is None else summary.noise * units**2
            point[at, rows] = 0 if summary.point is None else summary.point * units
        scalars = [(s.point is not None, s.saturation, s.moments.rows, s.tilt) for s in summaries]
        curved, saturation, counts, tilt = np.array(scalars, dtype=np.float64).T
        return cls(sites, design, estimate, noise, point, curved, saturation, counts, tilt, marks)

    def allowing_for_tilt(self) -> "Expansions":
        """A blurred precision is right on average, so it costs a prediction little. But it weights
        the site wrongly, and bends a re-expansion as much again, and an interval must know that.
        """
        return replace(self, noise=self.noise + (self.tilt * (1 + self.curved))[:, None])

    def at(self, point: Array) -> tuple[Measured, Array]:
        """The sites' losses about these points, and the matrices that whiten their scores."""
        identity = np.eye(point.shape[1])
        if not self.curved.any():
            whiten = (1 + self.noise) ** -0.5
            measured = Measured(self.design * whiten[..., None], self.estimate * whiten)
            return measured, whiten[..., None] * identity
        step, score = point - self.point, self.estimate - self.point
        for node, weight in zip((_PATH_NODES + 1) / 2, _PATH_WEIGHTS / 2, strict=True):
            score = score - weight * apply(self._curvature(self.point + node * step), step)
        curvature = self._curvature(point)
        whiten = whitening(curvature + self.noise[..., None] * identity)
        values = apply(whiten, score + apply(curvature, point))
        return Measured(whiten @ curvature @ self.design, values), whiten

    def toward(self, point: Array, coefficients: Array) -> Array:
        """The points, moved toward these coefficients (K, d) as far as is safe."""
        step = (apply(self.design, coefficients) - point) * self.curved[:, None]
        moved = point + _at_most(step, _LONGEST_STEP * self._mass) - self.point
        across = self._across(moved)
        level = _at_most(moved - across, 2 * _FURTHEST * self._mass)
        return self.point + level + _at_most(across, _FURTHEST * self._mass)

    def distance(self, first: Array, second: Array) -> float:
        """The greatest root mean square difference in a site's linear predictor."""
        return float((np.linalg.norm(first - second, axis=1) / self._mass[:, 0]).max())

    def skew(self, point: Array, uncertainty: Array) -> Array:
        """(K, r) what the slope of Laplace's determinant adds to each score.

        That is −½·Σ_rows v′·var(η)·x, with v a row's curvature. `uncertainty` (K, r, r) is the
        covariance of ψ, given μ. Without it a site's mode stands in for its mean, and the effects
        of small sites that differ come out too near 0.
        """
        curvature, (_, slope, bend, across) = self._curvature(point), self._shape(point)
        mean = apply(curvature, self._level)
        mass = (mean * self._level).sum(axis=1, keepdims=True)
        # With η linear in x, so is v′/v; `tilt` is its covariance with x.
        centred = curvature - mean[:, :, None] * (mean / mass)[:, None]
        mean, tilt = mean / mass / self._mass, apply(centred, across) / mass / self._mass
        spread = np.einsum("kij,kij->k", curvature, uncertainty)[:, None]
        pull = slope * mean - bend * tilt
        total = spread * pull + 2 * apply(centred @ uncertainty, pull)
        total -= 2 * bend * mean * mass * self._mass**2 * _dot(apply(uncertainty, tilt), mean)
        return np.asarray(-total / 2 * self.curved[:, None])

    def _curvature(self, point: Array) -> Array:
        """(K, r, r) A row's curvature changes by a factor whose logarithm is a quadratic in x.

        Its linear part is a tilt. Its square is a Gaussian factor along the new predictor, less
        one along the old: the rows that a fit is surest of count for least.
        """
        new, old = self._shape(point), self._start
        curved = self.curved[:, None]
        log_mass, mean, covariance = self._tilted(
            (new.slope * new.across - old.slope * old.across) * curved
        )
        log_mass = log_mass + (new.log - old.log) * curved
        for shape, sign in (new, curved), (old, -curved):
            bend, across = sign * shape.bend * self._normality(shape.across), shape.across
            carried, along = apply(covariance, across), _dot(mean, across)
            narrowing = np.maximum(1 + bend * _dot(carried, across), _LEAST_NARROWING)
            log_mass += (
                bend * (_dot(across, across) - along**2 / narrowing) - np.log(narrowing)
            ) / 2
            mean = mean - bend / narrowing * along * carried
            covariance = covariance - (bend / narrowing * carried)[:, :, None] * carried[:, None]
        mean = mean + self._level
        second = covariance + mean[:, :, None] * mean[:, None]
        return np.asarray(np.exp(np.clip(log_mass, -20, 20))[:, None] * second)

    def _tilted(self, tilt: Array) -> tuple[Array, Array, Array]:
        """g(u) (K, 1) and its two derivatives, where g is the cumulant function of rows that are
        normal but for the exact shape of each term that takes two values.
        """
        axes, share, overlap = self._two_valued
        spread, along = np.sqrt(share * (1 - share)), apply(axes.mT, tilt)
        logs = np.logaddexp(np.log1p(-share), np.log(share) + along / spread)
        tilted = np.exp(np.log(share) + along / spread - logs)
        value = _dot(tilt, tilt) / 2 + _dot(overlap, logs - share * along / spread - along**2 / 2)
        mean = tilt + apply(axes, overlap * ((tilted - share) / spread - along))
        growth = overlap * (tilted * (1 - tilted) / spread**2 - 1)
        # Flags that are correlated could otherwise take more variance from a direction than it has.
        lost = apply(self._likeness, np.maximum(-growth, 0))
        growth = np.where(growth < 0, growth / np.maximum(lost / (1 - 1e-6), 1), growth)
        return value, mean, self._centring + (axes * growth[:, None]) @ axes.mT

    def _normality(self, across: Array) -> Array:
        """(K, 1) the variance of the predictor's square, as a share of a normal one's.

        It is 0 for an even flag, whose rows are all equally far from their mean.
        """
        axes, share, overlap = self._two_valued
        shares = apply(axes.mT, across) ** 2 / (_dot(across, across) + 1e-300)
        return np.asarray(
            np.clip(1 + _dot(overlap * shares**2, 0.5 / share / (1 - share) - 3), 0, 1)
        )

    def _shape(self, point: Array) -> _Shape:
        across = self._across(point) / self._mass
        predictors = _dot(point, self._level) / self._mass + self.saturation[:, None]
        predictors = predictors + np.linalg.norm(across, axis=1, keepdims=True) * _NORMAL_NODES
        softplus = np.logaddexp(0, predictors)
        risk = np.exp(predictors - softplus)
        parts = np.array([predictors - 2 * softplus, 1 - 2 * risk, 2 * risk * (1 - risk)])
        level, slope, bend = parts @ _NORMAL_WEIGHTS[:, None]
        return _Shape(level, slope, bend, across)

    @cached_property
    def _start(self) -> _Shape:
        return self._shape(self.point)

    @cached_property
    def _mass(self) -> Array:
        """(K, 1) the root of the rows' total curvature."""
        return np.asarray(np.linalg.norm(self.design[:, :, 0], axis=1, keepdims=True))

    @cached_property
    def _level(self) -> Array:
        """(K, r) the unit vector along which every row's predictor moves alike."""
        return self.design[:, :, 0] / self._mass

    @cached_property
    def _centring(self) -> Array:
        return np.eye(self._level.shape[1]) - self._level[:, :, None] * self._level[:, None]

    def _across(self, vectors: Array) -> Array:
        return vectors - _dot(vectors, self._level) * self._level

    @cached_property
    def _two_valued(self) -> tuple[Array, Array, Array]:
        """Each flag's unit direction, its weighted share of 1s, and 1 over its number of copies."""
        least = 0.5 / self.rows[:, None]
        share = np.clip(apply(self.flags.mT, self._level) / self._mass, least, 1 - least)
        axes = self._centring @ self.flags
        lengths = np.linalg.norm(axes, axis=1)
        present = lengths > 1e-6 * self._mass
        axes = axes * (present / np.maximum(lengths, 1e-300))[:, None]
        return axes, share, present / np.maximum(((axes.mT @ axes) ** 2).sum(axis=2), 1)

    @cached_property
    def _likeness(self) -> Array:
        axes = self._two_valued[0]
        return np.abs(axes.mT @ axes)


def _flags(summary: Summary) -> Array:
    """(r, J) the directions' columns for the site's two-valued terms, as 0 and 1."""
    moments, directions = summary.moments, summary.directions
    if moments.values is None or summary.point is None:
        return directions[:, :0]
    scale = moments.scale
    places = np.flatnonzero(np.ptp(moments.values, axis=0)[scale.used])
    terms = scale.used[places]
    low, high = moments.values[:, terms]
    raw = directions[:, places] * scale.spread[terms] + directions[:, :1] * (
        scale.centre[terms] - low
    )
    return np.asarray(raw / (high - low))


def _dot(first: Array, second: Array) -> Array:
    return np.asarray((first * second).sum(axis=1, keepdims=True))


def _at_most(vectors: Array, lengths: Array) -> Array:
    own = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors * (lengths / np.maximum(own, lengths)))
