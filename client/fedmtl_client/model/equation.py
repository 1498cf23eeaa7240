"""A site's fitted equation in the user's own units: the readable heart of `model.json`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from fedmtl_client.fitting.fit import Fit
from fedmtl_client.model.baseline import BaselineHazard
from fedmtl_client.model.covariance import PackedCovariance, PlainCovariance, stored
from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.errors import FedmtlError
from fedmtl_common.student import quantile_975
from fedmtl_common.study.settings import Settings
from fedmtl_common.terms.encoding import Encoding


@dataclass(frozen=True, slots=True)
class Coefficient:
    term: str
    coefficient: float
    """The change in the linear predictor for one unit of the term."""
    average: float
    """Stands in for the term where its feature is missing, or has an undeclared level."""
    standard_error: float | None = None
    low: float | None = None
    high: float | None = None
    """The ends of the 95% interval."""
    borrowed: bool | None = None
    """It comes more from the other sites than from this site's rows."""


class Equation(Settings):
    """The linear predictor is the sum of coefficient × term. A term not listed has no effect."""

    coefficients: tuple[Coefficient, ...]
    residual_variance: float | None = None
    residual_dof: float | None = None
    covariance: PlainCovariance | PackedCovariance | None = None
    """Of the coefficients, with the intercept moved to where every term is at its average."""
    baseline: BaselineHazard | None = None
    inherits: bool | None = None
    """The site lacks some of very many levels, and takes those from the model's `inherited`."""

    @classmethod
    def of(cls, fit: Fit, encoding: Encoding) -> Self:
        """Where each site is a stratum, the intercept only makes the average row's predictor 0."""
        used = fit.scale.used
        average = np.append(1, fit.scale.centre[used[1:]])
        per_unit = 1 / fit.scale.spread[used]
        per_unit[0] = fit.family.has_shared_level
        values, at_origin = fit.coefficients * per_unit, np.append(1, -average[1:])
        values[0] = at_origin @ values
        own = slice(None) if fit.lacking is None else fit.lacking == 0
        values, per_unit, at_origin = values[own], per_unit[own], at_origin[own]
        covariance = errors = None
        if fit.covariance is not None:
            covariance = fit.covariance * np.outer(per_unit, per_unit)
            variances = np.append(at_origin @ covariance @ at_origin, covariance.diagonal()[1:])
            errors = np.sqrt(np.maximum(variances, 0))
        borrowed = None if fit.borrowed is None else fit.borrowed[own]
        columns = values, average[own], errors, fit.residual_dof, borrowed
        return cls(
            coefficients=_entries(encoding, used[own], *columns),
            residual_variance=fit.residual_variance,
            residual_dof=fit.residual_dof,
            covariance=None if covariance is None else stored(covariance),
            inherits=None if fit.lacking is None else True,
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.covariance is not None and len(self.covariance) != len(self.coefficients):
            raise ValueError("the covariance needs a row for each coefficient")
        return self


def inherited(fits: Iterable[Fit], encoding: Encoding) -> list[Coefficient]:
    """The levels that some fit lacks. The priors of sites that lack one all but agree on it."""
    sums = np.zeros((4, len(encoding.terms)))
    for fit in fits:
        if fit.lacking is not None:
            lacks = fit.lacking > 0
            terms = fit.scale.used[lacks]
            spread, centre = fit.scale.spread[terms], fit.scale.centre[terms]
            variances = fit.lacking[lacks] / spread**2
            sums[:, terms] += (
                np.ones(len(terms)),
                fit.coefficients[lacks] / spread,
                centre,
                variances,
            )
    terms = np.flatnonzero(sums[0])
    values, averages, variances = sums[1:, terms] / sums[0, terms]
    return _entries(encoding, terms, values, averages, np.sqrt(variances), None, terms > 0)


def _entries(
    encoding: Encoding,
    terms: Indices,
    values: Array,
    averages: Array,
    errors: Array | None,
    dof: float | None,
    borrowed: Mask | None,
) -> list[Coefficient]:
    numbers = [values, averages]
    if errors is not None:
        reach = quantile_975(dof) * errors
        numbers += [errors, values - reach, values + reach]
    if not np.isfinite(numbers).all():
        raise FedmtlError("the fit is not usable: a coefficient is not a finite number")
    columns = [each.tolist() for each in numbers] + [[None] * len(terms)] * (5 - len(numbers))
    columns += [] if borrowed is None else [borrowed.tolist()]
    return list(map(Coefficient, (encoding.terms[j].name for j in terms.tolist()), *columns))
