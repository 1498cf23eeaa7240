"""Time to an event: Cox's partial likelihood, with Efron's rule for ties and optional late entry.

The target is the event, 0 or 1, and the times are `extra`, so no moment of a time is ever taken.

The partial likelihood has no intercept. It is given a level of the site's own, so that it is
expanded, blurred and re-expanded just as a Poisson loss is. With W the summed weights, and a the
mean over events of log(mean of e^η among those at risk),

    loss = W·exp(a) − Σ_events η

Minimised over the level, that is the partial likelihood's loss plus a constant.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl_common.algebra import weighted_gram
from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.families.base import (
    Block,
    Family,
    Outcomes,
    RowTerms,
    TargetColumn,
    Words,
    weigh,
)
from fedmtl_common.quadratic import Quadratic
from fedmtl_common.study.columns import Target

# exp of this is finite when squared, and beyond any hazard ratio.
_LARGEST_LOG = 200.0


class RiskSets:
    """Who is at risk at each of the T distinct event times: those with entry < t ≤ time."""

    def __init__(self, rows: Outcomes) -> None:
        assert rows.extra is not None
        self.weight = weigh(rows, np.ones(len(rows.target)))
        self.events = np.flatnonzero(rows.target)
        self.times, self.event_time = np.unique(rows.extra[self.events, 0], return_inverse=True)
        self.ties = np.bincount(self.event_time, minlength=len(self.times))
        # A row is at risk at the event times numbered from `first` up to, and without, `last`.
        self.last, *first = (np.searchsorted(self.times, at, "right") for at in rows.extra.T)
        self.first = first[0] if first else None
        # Efron: of d tied events, the k-th has k/d of them all taken out of its risk set.
        self.slot_time = np.repeat(np.arange(len(self.times)), self.ties)
        ties = self.ties[self.slot_time]
        ranks = np.arange(len(self.events)) - (self.ties.cumsum() - self.ties)[self.slot_time]
        self.slot_share = ranks / ties
        self.slot_weight = self._tied(self.weight)[self.slot_time] / ties

    def at_risk(self, risks: Array) -> Array:
        """(T,) the sum of `risks` over each risk set."""
        bins = len(self.times) + 1
        steps = np.bincount(self.last, risks, bins)
        if self.first is not None:
            steps -= np.bincount(self.first, risks, bins)
        # Taking late entries out again can leave less than rounding error.
        return np.asarray(np.maximum(steps[:0:-1].cumsum()[::-1], self._tied(risks)))

    def denominators(self, risks: Array) -> Array:
        """One for each event, in order of time."""
        tied = self._tied(risks)[self.slot_time]
        return np.asarray(self.at_risk(risks)[self.slot_time] - self.slot_share * tied)

    def expected(self, risks: Array, denominators: Array) -> Array:
        """Each row's expected number of events. They add up to the number seen."""
        jumps = self.slot_weight / denominators
        hazard = np.append(0, self.by_time(jumps).cumsum())
        endured = hazard[self.last] - (0 if self.first is None else hazard[self.first])
        endured[self.events] -= self.by_time(jumps * self.slot_share)[self.event_time]
        return np.asarray(risks * np.maximum(endured, 0))

    def jumps(self, ratios: Array) -> Array:
        """(T,) the rise at each time in the cumulative hazard of a row whose ratio is 1."""
        return self.by_time(self.slot_weight / self.denominators(self.weight * ratios))

    def mean_products(self, design: Array, risks: Array, denominators: Array) -> Array:
        """Σ over events of x̄·x̄ᵀ, with x̄ the risk set's mean row."""
        count, everyone = len(self.times), slice(None)
        steps = _sums(count - self.last, everyone, risks, design, count + 1)
        if self.first is not None:
            steps -= _sums(count - self.first, everyone, risks, design, count + 1)
        means, totals = np.cumsum(steps, axis=0, out=steps)[-2::-1], self.at_risk(risks)
        means /= totals[:, None]
        squares = self.slot_weight * (totals[self.slot_time] / denominators) ** 2
        products = weighted_gram(means, self.by_time(squares))
        if len(tied := np.flatnonzero(self.ties > 1)):
            among = self.ties[self.event_time] > 1
            places, rows = np.searchsorted(tied, self.event_time[among]), self.events[among]
            leaving = _sums(places, rows, risks[rows], design, len(tied)) / totals[tied, None]
            cross = (means[tied].T * self.by_time(squares * self.slot_share)[tied]) @ leaving
            products += weighted_gram(leaving, self.by_time(squares * self.slot_share**2)[tied])
            products -= cross + cross.T
        return products

    def by_time(self, slots: Array) -> Array:
        return np.asarray(np.bincount(self.slot_time, slots, len(self.times)), dtype=np.float64)

    @cached_property
    def null_logs(self) -> Array:
        """The logarithms of the denominators when no feature has an effect."""
        return np.log(self.denominators(self.weight))

    def _tied(self, values: Array) -> Array:
        sums = np.bincount(self.event_time, values[self.events], len(self.times))
        return np.asarray(sums, dtype=np.float64)


def _sums(bins: Indices, rows: Indices | slice, weights: Array, design: Array, count: int) -> Array:
    """(count, d) the weighted sum of the chosen rows of `design` in each bin."""
    sums = np.empty((count, design.shape[1]), order="F")
    for total, column in zip(sums.T, design.T, strict=True):
        total[:] = np.bincount(bins, weights * column[rows], count)
    return sums


class _Stratum(Block):
    @cached_property
    def risk_sets(self) -> RiskSets:
        return RiskSets(self)


@dataclass(frozen=True)
class _Evaluation:
    terms: RowTerms
    risks: Array
    denominators: Array
    excess: float
    """The events expected at this level over those seen."""


class Survival(Family):
    link = "log hazard"
    words = Words(
        model="Cox regression stratified by site",
        effect="hazard ratio",
        prediction="hazard ratio against the average row",
        measure="partial log loss",
        measure_means="Partial log loss measures how badly the order of the events was foretold",
        mean_target="share with the event",
    )
    has_ratios = True
    has_shared_level = False
    has_events = True

    def columns(self, target: Target) -> tuple[TargetColumn, ...]:
        assert target.event is not None
        times = [target, *([Target(name=target.entry)] if target.entry else [])]
        rules = (TargetColumn(time, lambda values: values >= 0, "0 or more") for time in times)
        return TargetColumn(target.event), *rules

    def contradictions(self, extra: Array) -> tuple[Mask, str] | None:
        if extra.shape[1] == 1:
            return None
        return extra[:, 1] >= extra[:, 0], "the entry must come before the end of follow-up"

    def start(self, total: float, size: float) -> float:
        return math.log((max(total, 0) + 0.5) / size)

    def arrange(self, blocks: Iterable[Block]) -> Iterable[Block]:
        """A risk set spans the table, so the whole of it is kept in memory."""
        whole = Block.join(blocks)
        return [_Stratum(whole.design, whole.target, whole.weight, whole.person, whole.extra)]

    def row_terms(self, rows: Outcomes, predictor: Array) -> RowTerms:
        return _evaluate(rows, _risk_sets(rows), predictor).terms

    def expand(self, block: Block, centre: Array) -> Quadratic:
        sets, design = _risk_sets(block), block.design
        at = _evaluate(block, sets, design @ centre)
        loss, residual, curvature = at.terms
        information = weighted_gram(design, curvature)
        if len(sets.events):
            total = curvature @ design
            information += np.outer(total, total / curvature.sum())
            information -= at.excess * sets.mean_products(design, at.risks, at.denominators)
        return Quadratic(centre, loss, residual @ design, information)

    def without_level(self, near: Quadratic) -> Quadratic:
        """The partial likelihood itself. The level's curvature is the events that are expected."""
        level = near.information[0]
        expected, seen = level[0], level[0] + near.score[0]
        if seen < 1e-9 * expected:
            return Quadratic(near.centre, 0, 0 * near.score, 0 * near.information)
        loss = near.loss - expected + seen * (1 + math.log(expected / seen))
        information = (near.information - np.outer(level, level / expected)) * (seen / expected)
        information[0] = information[:, 0] = 0
        return Quadratic(
            near.centre, loss, near.score - near.score[0] * (level / expected), information
        )

    def predict(self, predictor: Array) -> Array:
        return np.exp(np.clip(predictor, -_LARGEST_LOG, _LARGEST_LOG))

    def errors(self, rows: Outcomes, predictor: Array, threshold: float = 0) -> Array:
        """They add up to the partial likelihood's loss. Each has its row's part in the others'."""
        sets = _risk_sets(rows)
        risks, logs = _risks(sets, predictor)
        denominators = sets.denominators(risks)
        errors = sets.expected(risks, denominators) / sets.weight
        shared = sets.by_time(np.log(denominators)) / sets.ties
        errors[sets.events] += shared[sets.event_time] - logs[sets.events] - 1
        return errors


def _risk_sets(rows: Outcomes) -> RiskSets:
    return rows.risk_sets if isinstance(rows, _Stratum) else RiskSets(rows)


def _risks(sets: RiskSets, predictor: Array) -> tuple[Array, Array]:
    """Each row's weight times its hazard beside the greatest, and that hazard's logarithm."""
    logs = np.maximum(predictor - predictor.max(), -_LARGEST_LOG)
    return sets.weight * np.exp(logs), logs


def _evaluate(rows: Outcomes, sets: RiskSets, predictor: Array) -> _Evaluation:
    """With no event there is no risk set, and the loss is that of a Poisson count of 0."""
    (risks, _), seen = _risks(sets, predictor), weigh(rows, rows.target)
    denominators, level, shares = sets.denominators(risks), predictor.max(), risks
    if events := seen.sum():
        level += sets.slot_weight @ (np.log(denominators) - sets.null_logs) / events
        shares = sets.expected(risks, denominators) * (sets.weight.sum() / events)
    expected = shares * math.exp(min(level, _LARGEST_LOG))
    terms = RowTerms(float(expected.sum() - seen @ predictor), seen - expected, expected)
    return _Evaluation(terms, risks, denominators, float(expected.sum() / (events or 1)))
