"""A finished study's estimates, which stand even if a later release would fit it differently."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedmtl_common.arrays import Array
from fedmtl_common.findings import Findings, SiteEstimates
from fedmtl_common.methods.base import Outcome
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Scale
from fedmtl_server.engine.method import Finished


@dataclass(frozen=True)
class KeptEstimates:
    """As in `Findings`, on the scale of `centre` and `spread`."""

    centre: Array
    spread: Array
    shared: Array
    coefficients: Array

    @classmethod
    def of(cls, findings: Findings) -> Self:
        scale = findings.scale
        return cls(scale.centre, scale.spread, findings.shared, findings.coefficients)


@dataclass(frozen=True)
class Reopened:
    """A finished study, fitted again from what was saved, with its first estimates put back."""

    refit: Finished
    estimates: KeptEstimates
    encoding: Encoding

    def outcome(self, site: str) -> Outcome:
        return self.refit.outcome(site)

    def findings(self) -> Findings:
        kept, findings = self.estimates, _in_units(self.refit.findings(), self.estimates.spread)
        conversion = self.encoding.conversion(findings.scale, Scale(kept.centre, kept.spread))
        return replace(
            findings,
            shared=conversion @ kept.shared,
            coefficients=kept.coefficients @ conversion.T,
        )


def _in_units(findings: Findings, spread: Array) -> Findings:
    """The findings' errors and effects, with each term in use measured in `spread` if not 0."""
    scale = findings.scale
    spread = np.where(spread * scale.spread > 0, spread, scale.spread)
    ratio = spread[scale.used] / scale.spread[scale.used]
    effects, own = findings.effects, findings.site_estimates
    if effects is not None:
        names = ("estimate", "sd", "sd_low", "sd_high", "new_site_reach")
        scaled = {name: getattr(effects, name) * ratio for name in names}
        effects = replace(effects, covariance=effects.covariance * np.outer(ratio, ratio), **scaled)
    return replace(
        findings,
        scale=Scale(scale.centre, spread),
        errors=None if findings.errors is None else findings.errors * ratio,
        shared_errors=None if findings.shared_errors is None else findings.shared_errors * ratio,
        variation=findings.variation * ratio,
        effects=effects,
        site_estimates=own and SiteEstimates(own.estimate * ratio, own.errors * ratio),
    )
