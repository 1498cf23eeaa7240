"""A site's times to an event: their curve, and the check that hazards stay in proportion."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl.reports.effects import Reading
from fedmtl.reports.estimates import SIGNIFICANT
from fedmtl.reports.survival import KaplanMeier
from fedmtl_client.tables.rows import Rows, gather
from fedmtl_common.algebra import weighted_gram
from fedmtl_common.arrays import Array
from fedmtl_common.families.base import Block
from fedmtl_common.families.survival import RiskSets, Survival

EVENTS_PER_TERM = 5
"""The test allows for each term that it is given, which takes about this many events."""
MOST_TESTED = 50_000
"""Of more rows, it takes a sample."""

_MOST_TERMS = 60


@dataclass(frozen=True)
class Drift:
    """The test of whether some effects change with time."""

    feature: str
    chi_squared: float
    dof: int
    p_value: float


@dataclass(frozen=True)
class FollowUp:
    reading: Reading
    coefficients: Array
    rows: Rows
    size: int

    @cached_property
    def kaplan_meier(self) -> KaplanMeier:
        bare = (replace(b, values=np.empty((len(b), 0)), person=None) for b in self.rows)
        return KaplanMeier(gather(bare))

    @cached_property
    def drifts(self) -> list[Drift]:
        """For the features with the largest effects, as many as the events allow."""
        reading, random = self.reading, np.random.default_rng(0)
        share, designs = MOST_TESTED / self.size, []
        events = self.kaplan_meier.rows.target.sum() * min(share, 1)
        recorded = [not (each.missing or each.factors) for each in reading.contrasts]
        most = min(int(events // EVENTS_PER_TERM), _MOST_TERMS)
        terms = reading.largest(np.abs(self.coefficients) * recorded, most)
        if not (terms := [term for term in terms if recorded[term]]):
            return []
        for batch in self.rows:
            batch = batch[random.random(len(batch)) < share]
            design = reading.study.encoding.design(batch.values, reading.scale)
            design = np.column_stack([design @ self.coefficients, design[:, terms]])
            designs.append(Block(design, batch.target, batch.weight, extra=batch.extra))
        features: dict[str, list[int]] = {}
        for place, term in enumerate(terms):
            feature = reading.study.encoding.features[reading.terms[term].feature]
            features.setdefault(feature.name, []).append(place)
        rows = Block.join(designs)
        tested = replace(rows, design=rows.design[:, 1:])
        return check_proportional_hazards(tested, rows.design[:, 0], features)

    @property
    def drifting(self) -> list[Drift]:
        """Those that are clear even allowing for the number of tests."""
        return [each for each in self.drifts if each.p_value * len(self.drifts) < SIGNIFICANT]


def check_proportional_hazards(
    rows: Block, predictor: Array, features: Mapping[str, list[int]]
) -> list[Drift]:
    """Grambsch and Therneau's score test of β(t) = β + θ·g(t), with g the rank of the event's time.

    `features` gives the columns of `rows.design` to test together. With U the scores and I the
    information of (β, θ), it uses U_θ − I_θβ·I_ββ⁻¹·U_β, so `predictor` may be a borrowed or
    penalised fit, at which U_β is not 0. Its variance is the larger of the model's and that seen
    in Schoenfeld's residuals: by the model's alone, a rare level fails 15% of the time for nothing.
    """
    from scipy.special import chdtrc

    sets, design = RiskSets(rows), rows.design - rows.design.mean(axis=0)
    if len(sets.times) < 2:
        return []
    risks = sets.weight * Survival().predict(predictor - predictor.max())
    ranks = (sets.ties.cumsum() - sets.ties / 2) / len(sets.events)
    (score, plain), (timed_score, mixed), (_, timed) = (
        _expand(sets, design, risks, ranks**power) for power in range(3)
    )
    allowance = mixed @ np.linalg.pinv(plain, 1e-10, hermitian=True)
    score, information = timed_score - allowance @ score, timed - allowance @ mixed
    residuals = _schoenfeld(sets, design, risks)
    parts = residuals * ranks[sets.event_time, None] - residuals @ allowance.T
    tests, least = [], 1e-9 * len(sets.events)
    for name, terms in features.items():
        statistic, dof = _squared(score[terms], information[np.ix_(terms, terms)], least)
        seen, _ = _squared(score[terms], parts[:, terms].T @ parts[:, terms], least)
        if dof:
            statistic = min(statistic, seen)
            tests.append(Drift(name, statistic, dof, float(chdtrc(dof, statistic))))
    return tests


def _squared(score: Array, variance: Array, least: float) -> tuple[float, int]:
    """scoreᵀ·variance⁻¹·score along the directions with some variance, and their number."""
    sizes, directions = np.linalg.eigh(variance)
    kept = sizes > least
    return float((score @ directions[:, kept]) ** 2 @ (1 / sizes[kept])), int(kept.sum())


def _schoenfeld(sets: RiskSets, design: Array, risks: Array) -> Array:
    """(events, d) each event's row less its risk set's mean row, weighted."""
    design = design - design.min(axis=0)  # A risk set adds up only what is not negative.
    means = np.array([sets.at_risk(risks * column) for column in design.T]) / sets.at_risk(risks)
    apart = design[sets.events] - means.T[sets.event_time]
    return np.asarray(sets.weight[sets.events, None] * apart)


def _expand(sets: RiskSets, design: Array, risks: Array, weights: Array) -> tuple[Array, Array]:
    """The partial likelihood's score and information, with each event time given a weight."""
    denominators, timed = sets.denominators(risks), copy.copy(sets)
    timed.slot_weight = sets.slot_weight * weights[sets.slot_time]
    expected = timed.expected(risks, denominators)
    seen = (sets.weight[sets.events] * weights[sets.event_time]) @ design[sets.events]
    means = timed.mean_products(design, risks, denominators)
    return seen - expected @ design, weighted_gram(design, expected) - means
