"""Coefficients with their uncertainty, and the intervals and tests that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl.reports.figures import Interval
from fedmtl_common.arrays import Array
from fedmtl_common.student import quantile_975

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class ShownEffects:
    """Estimates and their 95% intervals, in arrays of one shape. Whatever is unknown is NaN."""

    value: Array
    low: Array
    high: Array

    @staticmethod
    def about(
        value: Array, errors: Array | None, dof: Array | float | None = None
    ) -> "ShownEffects":
        reach = np.nan if errors is None else quantile_975(dof) * errors
        return ShownEffects(value, value - reach, value + reach)

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.value, self.low, self.high

    def at(self, *index: int) -> Interval:
        return Interval(*(float(part[index]) for part in self.parts))


@dataclass(frozen=True)
class Estimates:
    """Of the d terms in use."""

    coefficients: Array
    """NaN for an effect that the data cannot identify."""
    covariance: Array | None = None
    dof: Array | float | None = None
    """Of each coefficient's t distribution; None for a normal one."""

    @cached_property
    def errors(self) -> Array:
        variances = np.nan if self.covariance is None else self.covariance.diagonal()
        return np.where(np.isnan(self.coefficients), np.nan, np.sqrt(np.maximum(variances, 0)))

    @cached_property
    def p_values(self) -> Array:
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(2 * stdtr(self._dof, -np.abs(self.coefficients / self.errors)))

    def combine(self, weights: Array) -> ShownEffects:
        """Of `weights` (m, d) @ coefficients, each on the degrees of freedom of its chief terms."""
        terms = np.flatnonzero(weights.any(axis=0))
        weights, unknown = weights[:, terms], np.isnan(self.coefficients[terms])
        value = weights @ np.nan_to_num(self.coefficients[terms])
        value[weights[:, unknown].any(axis=1)] = np.nan
        if self.covariance is None:
            return ShownEffects.about(value, None)
        covariance = np.nan_to_num(self.covariance[np.ix_(terms, terms)], posinf=0)
        errors = np.sqrt(np.maximum((weights @ covariance * weights).sum(axis=1), 0))
        shares = weights**2 * covariance.diagonal() + 1e-300
        with np.errstate(divide="ignore", invalid="ignore"):
            dof = shares.sum(axis=1) / np.nansum(shares / self._dof[terms], axis=1)
        return ShownEffects.about(value, errors, dof)

    def test(self, terms: Sequence[int]) -> float:
        """Wald's p-value for all of these coefficients being 0; NaN if none has an error."""
        from scipy.special import fdtrc

        known = [term for term in terms if self.errors[term] > 0]
        if not known or self.covariance is None:
            return math.nan
        errors = self.errors[known]
        scores = self.coefficients[known] / errors
        correlations = self.covariance[np.ix_(known, known)] / np.outer(errors, errors)
        statistic = scores @ np.linalg.pinv(correlations, 1e-10, hermitian=True) @ scores
        dof = 1 / max(float(np.mean(1 / self._dof[known])), 1e-9)
        return float(fdtrc(len(known), dof, max(float(statistic), 0) / len(known)))

    @cached_property
    def _dof(self) -> Array:
        return np.broadcast_to(np.inf if self.dof is None else self.dof, self.coefficients.shape)
