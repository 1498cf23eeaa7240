"""The site's part of `fusion-paper`: a least-squares estimate and its total variance."""

from dataclasses import replace

import numpy as np

from fedmtl_client.fitting.cross_validation import assess, ridge_belief
from fedmtl_client.fitting.fit import Assessment, Fit
from fedmtl_client.fitting.likelihood import Likelihood, extend
from fedmtl_client.fitting.newton import Normal
from fedmtl_client.fitting.posterior import Posterior
from fedmtl_client.methods.base import SitePart
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.privacy.shared_view import View, Withheld
from fedmtl_client.tables.rows import Rows, gather
from fedmtl_common import wording
from fedmtl_common.arrays import Array, require, require_numbers
from fedmtl_common.families.base import Family
from fedmtl_common.families.gaussian import Score
from fedmtl_common.methods.base import Outcome
from fedmtl_common.methods.fusion import Summary
from fedmtl_common.methods.paper import Estimate, FusedEstimate, PaperOptions, in_study_units
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Moments, Scale

# A resample or a fold can lose a direction altogether; this tells that from one that is weak.
_RANK_TOLERANCE = 1e-12


class PaperSite(SitePart):
    about_the_model = (
        "Not the finished model: under fusion-paper the coordinator makes it, from what is shared."
    )

    def __init__(self, study: Study, rows: Rows, policy: Policy, secret: bytes) -> None:
        assert isinstance(study.method, PaperOptions)
        super().__init__(study, rows, policy, secret)
        self._options = study.method

    @property
    def _family(self) -> Family:
        """Least squares: the paper fits two classes as the numbers 0 and 1."""
        return Score() if self._study.family.has_events else self._study.family

    def contribute(self) -> Estimate | Withheld:
        summary, view = self.summary, self.view
        if isinstance(summary, Withheld):
            return summary
        assert isinstance(view, View)
        moments, inverse = summary.moments, self._inverse(summary)
        lengths = self._trace(inverse.T, moments)
        variance = _paper_noise(summary) * float(lengths @ summary.variances)
        if self._options.variance == "bootstrap":
            root = _bootstrap_changes(view, self._options) @ np.linalg.pinv(view.directions).T
            root = root @ (inverse @ summary.directions).T
            resampled = float(self._trace(root, view.moments).mean())
            if summary.noise is not None and variance:
                # It comes from the exact rows, so only two figures of it may be seen.
                resampled = variance * float(f"{resampled / variance:.2g}")
            variance = resampled
        if summary.noise is not None:
            variance += float(lengths @ summary.noise)
        return Estimate(moments, inverse @ summary.estimate, variance)

    def _inverse(self, summary: Summary) -> Array:
        """From the summary's estimates to coefficients: least squares, but for curves and pairs.

        Those are drawn to their expected size. They nearly repeat the lines, so their variance
        would otherwise swamp the one number by which the paper weighs a site.
        """
        encoding, moments = self._study.encoding, summary.moments
        shrunk = encoding.block[moments.scale.used] >= 0
        if not shrunk.any():
            return np.asarray(np.linalg.pinv(summary.directions), float)
        emphasis = encoding.emphasis(moments.scale)
        unexplained = summary.residual_variance / (moments.target_variance or 1)
        penalty = np.diag(np.sqrt(unexplained * (emphasis @ emphasis)) / emphasis)[shrunk]
        weights = summary.variances**-0.5
        stacked = np.vstack([summary.directions * weights[:, None], penalty])
        return np.asarray(np.linalg.pinv(stacked)[:, : len(weights)] * weights)

    def _trace(self, vectors: Array, moments: Moments) -> Array:
        """The squared length of each row of coefficients, in the units that the study compares."""
        if self._options.units == "study":
            vectors = in_study_units(vectors, moments.scale)
        return np.asarray((vectors**2).sum(axis=1))

    def describe(self, upload: Estimate) -> str:
        coefficients = wording.count(len(upload.coefficients), "least-squares coefficient")
        return f"It also holds {coefficients} and one number for their variance."

    def finish(self, outcome: Outcome) -> Fit:
        fused = self._checked(outcome)
        if fused.variation is None:
            return self._fit(fused.scale, fused.coefficients)
        scale, prior = self._prior(fused, fused.variation)
        return self._fit(scale, self._shrunk(self._likelihood.on(scale), prior))

    def assess(self, outcome: Outcome) -> Assessment | None:
        fused = self._checked(outcome)
        if fused.variation is None:
            result = self._assess_fused(fused)
        else:
            scale, prior = self._prior(fused, fused.variation)
            result = assess(self._likelihood.on(scale), lambda fold: self._shrunk(fold, prior))
        if result is None:
            return None
        alone = self._fit(result.alone.scale, result.alone.coefficients)
        return replace(result, alone=alone, alone_in_full=None)

    def _assess_fused(self, fused: FusedEstimate) -> Assessment | None:
        """The fused estimate has seen every row, so each fold's part in it is taken out again."""
        view, whole = self.view, self._likelihood.on(fused.scale)
        if isinstance(view, Withheld):
            # The upload came from an earlier table, so its part cannot be taken out.
            return None
        encoding, scale = self._study.encoding, view.moments.scale
        to_fused = encoding.conversion(fused.scale, scale) @ view.basis
        to_own = encoding.conversion(whole.moments.scale, scale) @ view.basis

        def own_estimate(likelihood: Likelihood) -> Array:
            loss = likelihood.loss.expansion.about(whole.loss.start)
            return to_fused @ _solve(to_own.T @ loss.information @ to_own, loss.score @ to_own)

        rest = fused.coefficients - fused.own_share * own_estimate(whole)
        return assess(
            whole, lambda fold: self._constrain(rest + fused.own_share * own_estimate(fold), fold)
        )

    def _prior(self, average: FusedEstimate, variation: Array) -> tuple[Scale, Normal]:
        """For a site with no row of weights: it is taken to be one more site like the others."""
        prior = Normal(average.coefficients, np.diag(variation))
        return extend(self._study.encoding, self._likelihood.moments, average.scale, prior)

    def _shrunk(self, likelihood: Likelihood, prior: Normal) -> Array:
        belief = replace(ridge_belief(likelihood), groups=[prior])
        return self._constrain(Posterior(likelihood, belief).mean, likelihood)

    def _constrain(self, coefficients: Array, likelihood: Likelihood) -> Array:
        mean_row = likelihood.conversion[0]
        return self._options.constrain(
            coefficients, likelihood.scale, likelihood.encoding, mean_row
        )

    def _fit(self, scale: Scale, coefficients: Array) -> Fit:
        family = self._family
        return Fit(family.link, scale, coefficients, threshold=0.5 * family.has_events)

    def _checked(self, outcome: Outcome) -> FusedEstimate:
        assert isinstance(outcome, FusedEstimate)
        outcome.scale.check(len(self._study.encoding.terms))
        size = len(outcome.scale.used)
        require_numbers("the fused estimate", outcome.coefficients, size)
        require(0 <= outcome.own_share <= 1, "the site's own share is not between 0 and 1")
        if outcome.variation is not None:
            require_numbers("the variation across sites", outcome.variation, size, least=0)
        return outcome


def _solve(information: Array, score: Array) -> Array:
    step: Array = np.linalg.pinv(information, _RANK_TOLERANCE, hermitian=True) @ score
    return step


def _paper_noise(summary: Summary) -> float:
    """σ² = RSS/n, as in the paper."""
    rows, fitted = summary.moments.rows, len(summary.estimate)
    if rows > fitted:
        return summary.residual_variance * (rows - fitted) / rows
    # A fit through every row says nothing of the noise, so all the spread is taken to be noise.
    return summary.moments.target_variance * summary.total_weight / rows


def _bootstrap_changes(view: View, options: PaperOptions) -> Array:
    """(resamples, r) the change in the view's estimate on rows drawn with replacement."""
    rows = gather(view.rows)
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    # Sorted, the same rows get the same draws in whatever order they came.
    order = np.lexsort([weight, rows.target, *rows.values.T])
    rows, root = rows[order], np.sqrt(weight[order])
    design = view.design(rows) * root[:, None]
    residuals = rows.target * root - design @ _solve(design.T @ design, rows.target * root @ design)
    random = np.random.default_rng(options.seed)
    changes = np.empty((options.resamples, design.shape[1]))
    for change in changes:
        drawn = random.integers(len(rows), size=len(rows))
        sample = design[drawn]
        change[:] = _solve(sample.T @ sample, residuals[drawn] @ sample)
    return changes
