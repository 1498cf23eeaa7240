"""The coordinator's half of the default method: from summaries to priors and findings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Mask, require, require_numbers
from fedmtl_common.encoding import Encoding, Moments, Scale
from fedmtl_common.findings import Findings, Link
from fedmtl_common.methods.fusion import FusionOptions, Prior, Summary
from fedmtl_common.study import MIN_QUORUM, Study
from fedmtl_server.fusion.measurements import Measurements
from fedmtl_server.fusion.noise import Noise
from fedmtl_server.fusion.odd import odd_moments
from fedmtl_server.fusion.population import Population
from fedmtl_server.graph import Graph

# An exact fit is treated as leaving this share of the target's variance, to keep sums finite.
_LEAST_NOISE = 1e-9
# The log odds of a row are about as uncertain as a number with this variance.
_LOGIT_UNIT = 4.0


@dataclass(frozen=True)
class Fused:
    sites: tuple[str, ...]
    link: Link
    scale: Scale
    origin: float
    """Taken off every intercept in `population`."""
    noise: Noise
    population: Population

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {site: position for position, site in enumerate(self.sites)}

    def outcome(self, site: str) -> Prior:
        mixture = self.population.prior(self._positions.get(site))
        mixture.means[:, 0] += self.origin
        return Prior(
            self.scale,
            mixture.weights,
            mixture.means,
            mixture.covariance,
            self.population.dof,
            self.noise.typical,
            self.noise.dof,
        )

    def findings(self) -> Findings:
        population = self.population
        origin = self.origin * (self.scale.used == 0)
        coefficients, errors = population.posterior
        groups, factors = population.groups.centres.shape
        return Findings(
            description=(
                "One-shot fusion, with the spread of the coefficients across sites fitted by "
                f"marginal likelihood. The evidence favours {_count(groups, 'group')} of sites and "
                f"{_count(factors, 'pattern')} in which coefficients vary together."
            ),
            link=self.link,
            sites=self.sites,
            scale=self.scale,
            coefficients=coefficients + origin,
            errors=errors,
            shared=population.hierarchy.effects[0] + origin,
            shared_errors=population.shared_errors,
            variation=population.variation,
            groups=population.labels,
            affinity=population.mixing_weights(),
            affinity_kind="mixing weights",
            odd_sites=tuple(self.sites[site] for site in np.flatnonzero(population.odd)),
        )


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'s' * (number != 1)}"


def check(study: Study, upload: Summary) -> None:
    upload.moments.check(study.encoding)
    rank, size = upload.estimate.size, len(upload.moments.scale.used)
    require(1 <= rank <= min(size, upload.moments.rows), "the number of directions is impossible")
    require_numbers("the directions", upload.directions, rank, size)
    require_numbers("the estimate", upload.estimate, rank)
    require_numbers("the variances", upload.variances, rank, least=1e-100)
    require_numbers("the residual variance", upload.residual_variance, least=0)
    lengths = np.linalg.norm(upload.directions, axis=1)
    require(0.1 < lengths.min() and lengths.max() < 10, "a direction's length is impossible")


def start(study: Study, uploads: Mapping[str, Summary], graph: Graph | None) -> Fused:
    assert isinstance(study.method, FusionOptions)
    encoding, binary, summaries = study.encoding, study.target.binary, list(uploads.values())
    moments = [summary.moments for summary in summaries]
    odd = odd_moments(moments, encoding, binary=binary)
    scale, pooled = _common_scale(moments, encoding, odd)
    if binary:
        origin, unit, noise, noises = 0.0, _LOGIT_UNIT, Noise(1, 1), np.ones(len(summaries))
    else:
        origin, unit = pooled.target_mean, pooled.target_variance or 1e-12
        # Row weights may be in any units, and the residual variance is in the same ones.
        weight = np.median([1 / (s.variances.min() * s.moments.rows) for s in summaries])
        noises = np.maximum([s.residual_variance for s in summaries], _LEAST_NOISE * unit * weight)
        dofs = np.array([s.moments.rows - len(s.estimate) for s in summaries], dtype=float)
        noise = Noise.pool(noises, dofs)
        noises = noise.steady(noises, dofs)
    designs, values = [], []
    for summary, variance in zip(summaries, noises, strict=True):
        design = summary.directions @ encoding.conversion(summary.moments.scale, scale)
        errors = np.sqrt(variance * summary.variances)
        designs.append(design / errors[:, None])
        values.append((summary.estimate - origin * design[:, 0]) / errors)
    measurements = Measurements.stack(designs, values)
    population = Population.fit(measurements, unit, odd, study.method.max_groups, intercept=True)
    link: Link = "logit" if binary else "identity"
    return Fused(tuple(uploads), link, scale, float(origin), noise, population)


def _common_scale(moments: list[Moments], encoding: Encoding, odd: Mask) -> tuple[Scale, Moments]:
    """Standardise by the ordinary sites' rows, and by the odd ones' where only those vary."""
    everyone = encoding.pool(moments)
    if not odd.any() or (~odd).sum() < MIN_QUORUM:
        return everyone.scale, everyone
    ordinary = encoding.pool([part for part, out in zip(moments, odd, strict=True) if not out])
    varies = ordinary.scale.spread > 0
    centre = np.where(varies, ordinary.scale.centre, everyone.scale.centre)
    return Scale(centre, np.where(varies, ordinary.scale.spread, everyone.scale.spread)), ordinary
