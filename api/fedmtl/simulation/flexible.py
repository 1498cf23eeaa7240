"""Would curves and pairs do clearly better than lines? A quick trial on what the lines leave.

A second study would take several times as long as the first. This takes a sample of the rows, fits
a ridge on bends and products to the residuals of each half, and scores it on the other half.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from fedmtl.evaluation.statistic import error_of_sum
from fedmtl.evaluation.strata import residuals, within_sites
from fedmtl.simulation.scores import row_errors, worthwhile
from fedmtl_client.fitting.fit import Fit
from fedmtl_client.tables.rows import Batch, Rows, gather
from fedmtl_common.algebra import weighted_gram
from fedmtl_common.arrays import Array, Mask
from fedmtl_common.study.study import Study
from fedmtl_common.terms.code import FIRST_CODE

# These keep the trial to well under a second.
_MOST_ROWS, _MOST_SITES, _MOST_TERMS, _MOST_NUMBERS, _MOST_PAIRED = 8_000, 400, 200, 40, 12
_KNOTS = np.linspace(0.02, 0.98, 6)
_PENALTIES = np.geomspace(1e-4, 1, 5)
# The best of ten fits is taken, so two standard errors would be too few.
_CLEAR_ERRORS = 3
# In multiples of the least change that counts: a flexible model is harder to read.
_CLEAR_WORTH = 2


def flexible_gain(study: Study, fits: Mapping[str, Fit], sites: Mapping[str, Rows]) -> float | None:
    """The share of the error that the trial saves, if that is clearly worth having."""
    numbers = [place for place, each in enumerate(study.encoding.features) if not each.levels]
    wide = len(numbers) > _MOST_NUMBERS or len(study.encoding.terms) > _MOST_TERMS
    if study.flexible or wide or not study.method.record.intervals:
        return None
    family, (parts, share) = study.family, _sample(sites)
    rows, sizes = gather(parts.values()), [len(part) for part in parts.values()]
    bends, products = _basis(np.where(rows.values < FIRST_CODE, rows.values, np.nan)[:, numbers])
    if not (bends and np.ptp(rows.target)):
        return None
    owners = np.repeat(np.arange(len(parts)), sizes)
    rows = replace(rows, weight=None, extra=within_sites(family, rows.extra, owners))
    designs = [study.encoding.design(part.values, fits[s].scale) for s, part in parts.items()]
    predictor = np.concatenate(
        [x @ fits[s].coefficients for s, x in zip(parts, designs, strict=True)]
    )
    residual, curvature = residuals(family, rows, predictor)
    basis = np.column_stack([*bends, *products])
    for site, design, end in zip(parts, designs, np.cumsum(sizes), strict=True):
        own = slice(end - len(design), end)
        basis[own] -= _absorbed(fits[site], design, basis[own], curvature[own], share)
    people = np.arange(len(rows)) if rows.person is None else rows.person
    owner = np.unique(people, return_inverse=True)[1]
    half = np.random.default_rng(0).permutation(owner.max() + 1)[owner] % 2 == 0
    before = row_errors(family, rows, predictor)
    steps = (
        step
        for width in {len(bends), basis.shape[1]}
        for step in _held_out_steps(basis[:, :width], residual, curvature, half)
    )
    saved = max((before - row_errors(family, rows, predictor + step) for step in steps), key=np.sum)
    least = worthwhile(family, float(before.mean()), float(rows.target.mean())) * before.sum()
    error, _ = error_of_sum(saved, rows.person)
    clear = saved.sum() > max(_CLEAR_ERRORS * error, _CLEAR_WORTH * least)
    return float(saved.sum() / before.sum()) if clear else None


def _sample(sites: Mapping[str, Rows]) -> tuple[dict[str, Batch], float]:
    """Some of the sites, each with the same share of its rows; and that share."""
    names, random = list(sites)[:: -(-len(sites) // _MOST_SITES)], np.random.default_rng(0)
    share = min(_MOST_ROWS / sum(len(batch) for name in names for batch in sites[name]), 1)
    parts = {
        name: gather(batch[random.random(len(batch)) < share] for batch in sites[name])
        for name in names
    }
    return {name: part for name, part in parts.items() if len(part)}, share


def _basis(values: Array) -> tuple[list[Array], list[Array]]:
    """Ramps between each number's quantiles, and if the numbers are few their products."""
    lines, bends = [], []
    for column in values.T:
        distinct, times = np.unique(column[np.isfinite(column)], return_counts=True)
        if len(distinct) < 2:
            continue
        column = np.where(np.isfinite(column), column, np.average(distinct, weights=times))
        lines.append(_standard(column).clip(-2.5, 2.5))
        # A value that most rows share, such as 0, would otherwise be every knot.
        times[times.argmax()] = 1
        knots = np.unique(np.quantile(distinct, _KNOTS, weights=times, method="inverted_cdf"))
        bends += [_standard(column.clip(*ends)) for ends in pairwise(knots)]
    pairs = combinations(lines if len(lines) <= _MOST_PAIRED else [], 2)
    return bends, [first * second / 2 for first, second in pairs]


def _standard(column: Array) -> Array:
    return np.asarray((column - column.mean()) / column.std())


def _absorbed(fit: Fit, design: Array, basis: Array, curvature: Array, share: float) -> Array:
    """The part of each column that a site's own lines would take up, as far as they may move."""
    assert fit.covariance is not None
    design = design if fit.lacking is None else design[:, fit.lacking == 0]
    precision = curvature / (fit.residual_variance or 1) / share / (1 + fit.dispersion * curvature)
    left, right = design @ fit.covariance, design.T * precision
    # In a sample, or with weights, the hat matrix can come out above 1, which no fit's is.
    smaller = left @ right if len(left) < len(right) else right @ left
    return np.asarray(left @ (right @ basis) / max(np.linalg.eigvals(smaller).real.max(), 1))


def _held_out_steps(basis: Array, residual: Array, curvature: Array, half: Mask) -> Iterator[Array]:
    """For each penalty, the change in each row's predictor by one Newton step on the other half."""
    steps = np.zeros((len(basis), len(_PENALTIES)))
    for fitted in half, ~half:
        strengths, axes = np.linalg.eigh(weighted_gram(basis[fitted], curvature[fitted]))
        pull = residual[fitted] @ basis[fitted] @ axes
        shrunk = pull[:, None] / (strengths[:, None] + _PENALTIES * curvature.sum())
        steps[~fitted] = basis[~fitted] @ (axes @ shrunk)
    return iter(steps.T)
