"""The shared view: the only form of a site's table from which anything is ever sent."""

from dataclasses import dataclass, replace

import numpy as np

from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.fitting.loss import Loss
from fedmtl_client.privacy.leverage import Leverage, mass_gram, row_masses
from fedmtl_client.privacy.outliers import find_bounds, traits_of
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.privacy.risk_sets import exposed_at_risk, never_at_risk
from fedmtl_client.privacy.screening import Screened, headcount
from fedmtl_client.tables.rows import Batch, Rows
from fedmtl_common.algebra import cholesky, invert_lower, measured_axes
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.families.base import Block, Family
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Moments
from fedmtl_common.wording import count

# A direction whose variance is below this share of the largest is collinearity, not data.
_RANK_TOLERANCE = 1e-10
# Variances this close are equal but for rounding, as in a balanced design.
_TIED = 1e-8
# A direction whose sum of squares is below this share of one row's along a line is not measured.
_FAINT = 0.25
# The rows that each such direction needs: for a sum of squares, enough to leave half for the
# residual variance, and for any other loss enough that the noise does not swamp it.
_SQUARES_ROWS, _LIKELIHOOD_ROWS = 2, 6


@dataclass(frozen=True)
class Withheld:
    """The policy lets nothing be shared."""

    reason: str


@dataclass(frozen=True)
class View:
    """Screened rows, seen only along the constant and a few principal directions.

    With Z the rows' design on `moments.scale`, the view's design is `design(batch)`, which is
    Z @ `basis`, and stands for the features `design(batch) @ directions`. So a model with
    coefficients β on that scale is, to the view, the model `directions @ β`. To go on to another
    scale, multiply `directions` by `encoding.conversion`.
    """

    rows: Screened
    likelihood: Likelihood
    """Of those rows, in all their directions."""
    people: int
    """See `headcount`."""
    overlaps: Array
    """(terms in use,) the sums of the Gram matrix's magnitudes, with a mean mass of 1."""
    axes: Array
    """(terms in use − 1, m) every direction in which the features vary, the widest first,
    with each term weighted by its emphasis."""
    basis: Array
    """(terms in use, r): the constant, then the first few axes, whitened."""
    directions: Array
    """(r, terms in use)"""
    leverage: Leverage

    @property
    def moments(self) -> Moments:
        """Exact, so never to be sent as they are."""
        return self.likelihood.moments

    def design(self, batch: Batch) -> Array:
        return self.likelihood.encoding.design(batch.values, self.moments.scale) @ self.basis

    @property
    def cut(self) -> bool:
        """Whether the rows are too few for all the directions in which they vary."""
        return len(self.directions) <= len(self.axes.T)


def shared_view(
    rows: Rows, study: Study, policy: Policy, family: Family | None = None
) -> View | Withheld:
    """Leave out whoever stands out, again and again, since that can leave others exposed.

    Features come first, so the target of a row that they expose has no say in anything.
    """
    if study.method.name not in policy.methods:
        return Withheld(f"the policy does not allow the method {study.method.name}")
    screened, traits = Screened.of(rows, study, policy), traits_of(study)
    unit = "people" if policy.person or study.person else "rows"
    while True:
        bounds = find_bounds(screened, traits, policy.fewest_holders)
        if (of_features := bounds.without(traits.target).without(traits.shrunk)).binding:
            screened = screened.within(of_features, traits)
            continue
        if (people := headcount(screened)) < policy.min_rows:
            # A table that was too small anyway is not blamed on its rare values.
            too_small = (whole := headcount(rows)) < policy.min_rows
            people, rare = (whole, 0) if too_small else (people, screened.left_out.total())
            after = f" after leaving out {count(rare, 'row')} with rare values" * (rare > 0)
            needs = f"the policy needs {policy.min_rows} {unit}"
            return Withheld(f"{needs}, and the table has {people}{after}")
        most = int(people / policy.rows_per_direction) if policy.rows_per_direction else None
        view = view_of(screened, Likelihood.of(screened, study, family=family), people, most)
        # A small site has few rows in every cell and beyond every knot, but then no direction is
        # left that singles them out, unless their leverage shows it.
        if most is not None and most < view.axes.shape[1]:
            bounds = bounds.without(traits.shrunk)
        if policy.fewest_holders > 1 and len(alone := view.leverage.alone):
            screened = screened.without(alone, "a combination of values that no other has")
        elif bounds.binding:
            screened = screened.within(bounds, traits)
        elif len(exposed := _exposed_at_risk(view, policy)):
            screened = never_at_risk(screened, exposed)
        elif _exposes_a_class(screened, study, policy):
            return Withheld(
                f"an outcome class has fewer than {policy.min_count} {unit}, and the policy's "
                "noise is too little to hide them"
            )
        else:
            return view


def view_of(rows: Screened, likelihood: Likelihood, people: int, most: int | None) -> View:
    """Along at most `most` directions besides the constant."""
    gram = mass_gram(likelihood.loss)
    emphasis = likelihood.encoding.emphasis(likelihood.moments.scale)[:, None]
    axes = _principal_axes(*_eigenpairs(likelihood.loss, gram, emphasis))
    most = _worth_sharing(likelihood, gram, emphasis[1:] * axes, people, most)
    kept = np.zeros((len(gram), axes[:, :most].shape[1] + 1))
    kept[0, 0], kept[1:, 1:] = 1, axes[:, :most]
    root = cholesky((kept * emphasis).T @ gram @ (kept * emphasis))
    basis = kept * emphasis @ invert_lower(root).T
    moments = likelihood.moments
    gaps = [] if moments.values is None else np.ptp(moments.values, axis=0)[moments.scale.used]
    leverage = Leverage.of(likelihood.loss, basis, np.flatnonzero(gaps).tolist())
    # An axis points whichever way rounding left it, and the noise must not be drawn anew for that.
    bearing = leverage.bearing[1:] + 1e-6 * np.sqrt(np.arange(2, len(gram) + 1))
    flips = np.where(bearing @ axes < 0, -1.0, 1.0)
    signs = np.append(1, flips[:most])
    both = np.outer(signs, signs)
    leverage = replace(
        leverage, of_curvature=leverage.of_curvature * both, of_score=leverage.of_score * both
    )
    overlaps = np.abs(gram).sum(axis=1) * (likelihood.loss.count / gram[0, 0])
    directions = (kept / emphasis @ root * signs).T
    return View(
        rows, likelihood, people, overlaps, axes * flips, basis * signs, directions, leverage
    )


def _worth_sharing(
    likelihood: Likelihood, gram: Array, axes: Array, people: int, most: int | None
) -> int | None:
    """`most`, lowered to leave out what curves and pairs add too faintly for these rows to measure.

    Every direction that is shared adds to the rows' leverage, and so to the noise on all of them.
    """
    lines = int((likelihood.encoding.block[likelihood.moments.scale.used[1:]] < 0).sum())
    if lines == len(axes):
        return most
    variances = (gram[1:, 1:] @ axes * axes).sum(axis=0) / gram[0, 0]
    rows = _SQUARES_ROWS if likelihood.loss.family.has_residual_variance else _LIKELIHOOD_ROWS
    worth = max(lines, min(people // rows, int((people * variances > _FAINT).sum())))
    return worth if most is None else min(most, worth)


def _eigenpairs(loss: Loss, gram: Array, emphasis: Array) -> tuple[Array, Array]:
    """Of the features' emphasised Gram matrix ZᵀZ, less those that are only rounding.

    With fewer rows than terms, ZZᵀ is the smaller matrix, and has the same eigenvalues.
    """
    if loss.count >= 0.8 * len(gram) - 20:
        return measured_axes((gram * emphasis * emphasis.T)[1:, 1:], _RANK_TOLERANCE)
    rows = Block.join(loss.blocks)
    root = (rows.design * emphasis.T)[:, 1:].T * np.sqrt(row_masses(loss.family, rows))
    variances, mixes = measured_axes(root.T @ root, _RANK_TOLERANCE)
    return variances, root @ (mixes / np.sqrt(variances))


def _principal_axes(variances: Array, axes: Array) -> Array:
    """The widest first. Where variances tie, and only there, the terms' order decides."""
    variances, axes = variances[::-1], axes[:, ::-1]
    apart = variances[1:] < (1 - _TIED) * variances[:-1]
    if not apart.all():
        for tied in np.split(axes, np.flatnonzero(apart) + 1, axis=1):
            tied[:] = tied @ np.linalg.eigh(tied.T * np.sqrt(np.arange(len(axes))) @ tied)[1]
    return np.asarray(axes)


def _exposed_at_risk(view: View, policy: Policy) -> Indices:
    loss = view.likelihood.loss
    if loss.family.has_shared_level or policy.fewest_holders == 1:
        return np.zeros(0, dtype=np.intp)
    return exposed_at_risk(loss, view.basis, policy.min_rows)


def _exposes_a_class(rows: Rows, study: Study, policy: Policy) -> bool:
    """Exact sums over an outcome that one row has are that row."""
    if policy.noise >= 1 or not study.family.has_events:
        return False
    sizes = (headcount(batch[batch.target == value] for batch in rows) for value in (0, 1))
    return any(0 < size < policy.min_count for size in sizes)
