"""A finished sealed study: the totals for the sites, and the findings, which name no site."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Array
from fedmtl_common.findings import Findings, SharedEffects
from fedmtl_common.methods.sealed import OpenedTotals, Stage
from fedmtl_common.methods.sealed.words import Sums
from fedmtl_common.terms.moments import Moments
from fedmtl_common.wording import count
from fedmtl_server.methods.sealed.fitting import Fitting
from fedmtl_server.methods.sealed.survey import pooled_moments
from fedmtl_server.methods.shared_effects.conclusions import conclude
from fedmtl_server.methods.shared_effects.steps import Inverse, Spread

# Some sites deviate more than others. No total shows by how much, so this variance is assumed.
_WIDTH_VARIANCE = 0.2


@dataclass(frozen=True)
class Opened:
    sites: tuple[str, ...]
    fitting: Fitting
    values: Array
    sums: Sums
    """At `fitting`'s trials."""
    settled: bool

    def outcome(self, site: str) -> OpenedTotals:
        return self._totals

    @cached_property
    def _totals(self) -> OpenedTotals:
        fitting, (_, tried) = self.fitting, self.fitting.tried(self.sums)
        step, priors = fitting.shrunk_step(tried)
        totals, (variances, _) = tried.totals, fitting.shrunk_variances(tried, step)
        return OpenedTotals(
            fitting.groundwork,
            fitting.shrunk,
            totals.precision + np.diag(1 / priors),
            totals.score - (fitting.shrunk.mean - fitting.origin) / priors,
            dof=max(2 / (_WIDTH_VARIANCE + variances.level_variance), 3),
            settled=self.settled,
        )

    def findings(self) -> Findings:
        fitting, groundwork, totals = self.fitting, self.fitting.groundwork, self._totals
        assert groundwork.scale is not None
        covariance = Inverse.of(totals.precision).covariance
        rounds = count(Stage.FIT + fitting.steps + 1, "round")
        unsettled = (
            f"The fit had not settled after {rounds}, so its figures are rough. Raise the method's "
            "max_rounds, and run the study again."
        )
        return Findings(
            description=(
                "Sealed fusion: a mixed model of the sites' own likelihoods, fitted from totals "
                f"over {count(groundwork.sites, 'site')} in {rounds}. The fingerprint of their "
                f"keys is {groundwork.fingerprint}."
            ),
            link=fitting.study.family.link,
            sites=(),
            scale=groundwork.scale,
            coefficients=np.empty((0, len(covariance))),
            errors=None,
            shared=totals.trial.mean + covariance @ totals.gradient,
            shared_errors=np.sqrt(covariance.diagonal()),
            variation=np.sqrt(totals.trial.variances),
            groups=np.empty(0, dtype=np.int64),
            affinity=None,
            affinity_kind="mixing weights",
            warnings=() if self.settled else (unsettled,),
            effects=self._effects(),
            pooled=self._pooled(),
        )

    def _effects(self) -> SharedEffects:
        fitting, (tried, _) = self.fitting, self.fitting.tried(self.sums)
        mean, trial, totals = fitting.plain_step(tried).mean, tried.trial, tried.totals
        inverse = Inverse.of(totals.precision + np.diag(fitting.penalty))
        spread = Spread(totals, varying=fitting.penalty == 0)
        sensitivity = self.sums["plain_sensitivity"]
        effects = conclude(mean, inverse, trial.variances, spread, sensitivity, fitting.reach)
        return replace(effects, residual_variance=trial.residual_variance)

    def _pooled(self) -> Moments:
        study, groundwork, sums = self.fitting.study, self.fitting.groundwork, self.sums
        moments = pooled_moments(
            study, groundwork, self.values, max(sums["rows"][0], 1), sums["moments"]
        )
        # A count that the noise could have made from none is not worth stating.
        left_out = round(sums["left_out"][0])
        return replace(moments, left_out=left_out if left_out > 5 * groundwork.gram_noise else None)
