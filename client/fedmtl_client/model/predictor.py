"""A model's equations as arrays, applied to rows that each have their own equation."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedmtl_client.model.covariance import restored
from fedmtl_client.model.equation import Coefficient, Equation
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.student import quantile_975
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.wording import listing

Chosen = Indices | int
"""Each row's equation, or the one for every row, by its place."""

# Unpacked covariances are kept up to this many cells (128 MB), since each chunk needs them again.
_KEPT_CELLS = 16_000_000


class Predictor:
    def __init__(
        self, encoding: Encoding, equations: Sequence[Equation], inherited: Sequence[Coefficient]
    ) -> None:
        self._encoding, self._equations = encoding, equations
        positions = {term.name: index for index, term in enumerate(encoding.terms)}
        lists = [*(equation.coefficients for equation in equations), inherited]
        entries, sizes = [entry for each in lists for entry in each], list(map(len, lists))
        if unknown := {entry.term for entry in entries} - positions.keys():
            raise ValueError(f"the study has no term {listing(unknown)}")
        listed = np.array([positions[entry.term] for entry in entries], np.int64)
        self.terms, self._columns = np.unique(listed, return_inverse=True)
        """The places in the encoding of the terms that any equation has."""
        self._starts = np.append(0, np.cumsum(sizes))
        numbers = [[e.coefficient for e in entries], [e.average for e in entries]]
        table, owners = (
            np.zeros((2, len(lists), len(self.terms))),
            np.repeat(range(len(lists)), sizes),
        )
        table[:, -1, self._own(len(equations))] = [each[self._starts[-2] :] for each in numbers]
        table[:, np.flatnonzero([bool(each.inherits) for each in equations])] = table[:, -1:]
        table[:, owners, self._columns] = numbers
        self.coefficients, self._averages = table[:, :-1]
        """(equations, terms)"""
        self._inherited_variances = np.zeros(len(self.terms))
        errors = [entry.standard_error or 0 for entry in inherited]
        self._inherited_variances[self._own(len(equations))] = np.square(errors)
        self._covariances: dict[int, Array] = {}
        self._room = _KEPT_CELLS

    def linear(self, values: Array, chosen: Chosen) -> Array:
        matrix = self._encoding.expand(values, self.terms)
        holes = np.isnan(matrix)
        if holes.any():
            matrix = np.where(holes, self._averages[chosen], matrix)
        predictor: Array = np.einsum("...j,...j->...", matrix, self.coefficients[chosen])
        return predictor

    def reach(self, values: Array, chosen: Chosen) -> Array:
        """Half the 95% interval of the predictor, with any residual variance. NaN if unknown."""
        reach = np.full(len(values), np.nan)
        for place, rows in _groups(chosen, len(values)):
            equation = self._equations[place]
            if equation.covariance is None:
                continue
            centred = self._encoding.expand(values[rows], self.terms)
            centred -= self._averages[place] * (self.terms > 0)
            centred[np.isnan(centred)] = 0
            own = centred[:, self._own(place)]
            variance = np.einsum("ij,ij->i", own @ self._covariance(place), own)
            if equation.inherits:
                centred[:, self._own(place)] = 0
                variance += centred**2 @ self._inherited_variances
            variance = np.maximum(variance, 0) + (equation.residual_variance or 0)
            reach[rows] = quantile_975(equation.residual_dof) * np.sqrt(variance)
        return reach

    def risks(self, predictor: Array, chosen: Chosen, times: Sequence[float]) -> Array:
        """(rows, times) the chance of the event by then; NaN where no baseline reaches so far."""
        risks = np.full((len(predictor), len(times)), np.nan)
        for place, rows in _groups(chosen, len(predictor)):
            if baseline := self._equations[place].baseline:
                risks[rows] = np.transpose([baseline.risk(predictor[rows], t) for t in times])
        return risks

    def _own(self, place: int) -> Indices:
        """The columns of the terms that an equation lists, in its order."""
        return self._columns[self._starts[place] : self._starts[place + 1]]

    def _covariance(self, place: int) -> Array:
        if place in self._covariances:
            return self._covariances[place]
        stored = self._equations[place].covariance
        assert stored is not None
        covariance = restored(stored)
        if covariance.size <= self._room:
            self._covariances[place], self._room = covariance, self._room - covariance.size
        return covariance


def _groups(chosen: Chosen, rows: int) -> Iterator[tuple[int, Indices]]:
    """Each equation that is chosen, and its rows."""
    each = np.broadcast_to(chosen, rows)
    order = np.argsort(each, kind="stable")
    places, starts = np.unique(each[order], return_index=True)
    return zip(places.tolist(), np.split(order, starts[1:]), strict=False)
