"""The coordinator's part of the default method: from summaries to priors and findings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import LARGEST, Array, Mask, require, require_numbers
from fedmtl_common.findings import Findings, SharedEffects
from fedmtl_common.memory import require_memory
from fedmtl_common.methods.fusion import FusionOptions, Prior, Summary
from fedmtl_common.study.study import MIN_QUORUM, Study
from fedmtl_common.terms.moments import Moments, Scale
from fedmtl_common.wording import count
from fedmtl_server.methods.common_scale import common_scale, far_flung
from fedmtl_server.methods.fusion.population import Population
from fedmtl_server.methods.fusion.residuals import (
    TypicalResidual,
    pool_residuals,
    typical_dispersion,
)
from fedmtl_server.methods.fusion.roles import Roles
from fedmtl_server.methods.fusion.unshrunk import shared_effects, site_estimates
from fedmtl_server.methods.fusion.uploads import Uploads
from fedmtl_server.methods.fusion.variances import LOG_UNIT
from fedmtl_server.methods.graph import Graph
from fedmtl_server.methods.shared_effects.conclusions import reaches

# The sites' losses are re-expanded at their fits until those move this little, in the linear
# predictor. The error that is left goes as the square of the move.
_SETTLED, _MOST_FITS = 0.1, 5
# A level that a site lacks reaches its rows only through the level's share of the average row, so
# one this rare can be left out of the site's fit. With this many, a full covariance costs seconds.
_RARE_SHARE, _MANY_RARE = 0.02, 150


@dataclass(frozen=True)
class Fused:
    study: Study
    sites: tuple[str, ...]
    scale: Scale
    origin: float
    """Taken off every intercept in `population`."""
    residual: TypicalResidual
    population: Population
    uploads: Uploads
    far: Mask
    """The sites whose units are plainly not the others'."""
    reach: Array
    moments: Sequence[Moments]
    dispersion: float

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {site: position for position, site in enumerate(self.sites)}

    @cached_property
    def _rare(self) -> Mask:
        """The levels that a site's prior holds apart if it lacks them; none if they are few."""
        encoding, used = self.study.encoding, self.scale.used
        rare: Mask = encoding.indicator[used] & (self.scale.centre[used] < _RARE_SHARE)
        return rare if rare.sum() > _MANY_RARE else np.zeros_like(rare)

    @property
    def _shrunk(self) -> Mask:
        return np.asarray(self.study.encoding.block[self.scale.used] >= 0)

    def outcome(self, site: str) -> Prior:
        position = self._positions.get(site)
        lacking = self._rare.copy()
        if position is not None and lacking.any():
            lacking &= self.moments[position].mean[self.scale.used] == 0
        mixture = self.population.prior(position, np.flatnonzero(~lacking))
        mixture.means[:, 0] += self.origin
        return Prior(
            self.scale,
            mixture.weights,
            mixture.means,
            mixture.covariance[~lacking],
            self.population.deviations.dof,
            self.residual.variance,
            self.residual.dof,
            mixture.variances * lacking if lacking.any() else None,
            self.dispersion,
        )

    def findings(self) -> Findings:
        population = self.population
        origin = self.origin * (self.scale.used == 0)
        coefficients, errors = population.coefficients, population.errors
        shared = population.hierarchy.effects[0]
        own = site_estimates(self.uploads, shared, self._shrunk)
        groups, factors = population.groups.centres.shape
        patterns = f" and {count(factors, 'pattern')} in which coefficients vary together"
        return Findings(
            description=(
                "One-shot fusion, with the spread of the coefficients across sites fitted by "
                f"marginal likelihood. The evidence favours {count(groups, 'group')} of sites"
                f"{patterns if factors else ''}."
            ),
            link=self.study.family.link,
            sites=self.sites,
            scale=self.scale,
            coefficients=coefficients + origin,
            errors=errors,
            shared=shared + origin,
            shared_errors=population.shared_errors,
            variation=population.variation,
            groups=population.labels,
            affinity=population.mixing_weights(),
            affinity_kind="mixing weights",
            odd_sites=tuple(self.sites[site] for site in np.flatnonzero(population.odd)),
            effects=self._effects(origin),
            site_estimates=replace(own, estimate=own.estimate + origin),
        )

    def _effects(self, origin: Array) -> SharedEffects:
        """Curves and flexible pairs keep the priors that were learned for them."""
        penalty = self._shrunk / self.population.hierarchy.effect_variances[0]
        kept = ~self.far if (~self.far).sum() >= MIN_QUORUM else np.ones_like(self.far)
        effects = shared_effects(self.uploads, kept, penalty, self.reach)
        typical = self.residual.variance if self.study.family.has_residual_variance else None
        return replace(effects, estimate=effects.estimate + origin, residual_variance=typical)


def check(study: Study, upload: Summary) -> None:
    rank, size = upload.estimate.size, len(upload.moments.scale.used)
    require(1 <= rank <= min(size, upload.moments.rows), "the number of directions is impossible")
    require_numbers("the directions", upload.directions, rank, size)
    require_numbers("the estimate", upload.estimate, rank)
    require_numbers("the variances", upload.variances, rank, least=1 / LARGEST)
    require_numbers("the residual variance", upload.residual_variance, least=0)
    require_numbers("the saturation", upload.saturation)
    require_numbers("the dispersion", upload.dispersion, least=0)
    require(0 <= upload.tilt <= 1, "the tilt is not between 0 and 1")
    if upload.noise is not None:
        require_numbers("the noise", upload.noise, rank, least=0)
    if upload.point is not None:
        require_numbers("the point of expansion", upload.point, rank)
        require(not study.family.has_residual_variance, "a sum of squares has no point")
        require(np.abs(upload.point).max() < 1e9, "the point of expansion is impossibly far")
    lengths, moments = np.linalg.norm(upload.directions, axis=1), upload.moments
    require(lengths.min() > 0.1 and lengths.max() < 10, "a direction's length is impossible")
    require(upload.total_weight > 0, "no direction measures the intercept")
    # Beyond these, one upload would drown the others in rounding error.
    require(np.ptp(np.log10(upload.variances)) < 16, "the variances are impossibly far apart")
    require(abs(np.log10(upload.total_weight / moments.rows)) < 30, "the precision is impossible")
    reach = 1 + abs(moments.target_mean) + np.sqrt(moments.target_variance)
    require(np.abs(upload.estimate).max() < 1e12 * reach, "the estimate is impossibly large")


def _require_room(summaries: Sequence[Summary], size: int) -> None:
    """The factors are how many arrays of each shape are alive at the fit's peak."""
    directions = sum(len(summary.estimate) for summary in summaries)
    require_memory(
        8 * size * (11 * directions + 12 * len(summaries) + 25 * size),
        f"fusing {count(len(summaries), 'site')} with {count(size, 'term')}",
        "Give the coordinator more memory, or leave out features or merge levels.",
    )


def start(study: Study, uploads: Mapping[str, Summary], graph: Graph | None) -> Fused:
    assert isinstance(study.method, FusionOptions)
    encoding, family, summaries = study.encoding, study.family, list(uploads.values())
    moments = [summary.moments for summary in summaries]
    far = far_flung(moments, study)
    scale, pooled = common_scale(moments, encoding, far, widen_rare=True)
    _require_room(summaries, len(scale.used))
    origin, unit, reach = 0.0, LOG_UNIT, reaches(pooled, scale, 1)
    typical, own = TypicalResidual(1.0, 1.0), np.ones(len(summaries))
    if family.has_residual_variance:
        # A constant target has no spread to go by.
        origin, unit = float(pooled.target_mean), pooled.target_variance or 1e-12
        (typical, own), reach = pool_residuals(summaries, unit), reaches(pooled, scale, unit)
    expanded = Uploads.of(study, summaries, scale, origin, own)
    roles, groups, population = Roles.of(encoding, scale), study.method.max_groups, None
    for _ in range(_MOST_FITS):
        variances = population.variation**2 if population else np.zeros(len(scale.used))
        population = Population.fit(
            expanded.measurements(variances), unit, far, groups, roles, population
        )
        expanded = expanded.toward(population.coefficients)
        if expanded.moved < _SETTLED:
            break
    assert population is not None
    return Fused(
        study,
        tuple(uploads),
        scale,
        origin,
        typical,
        population,
        expanded,
        far,
        reach,
        moments,
        typical_dispersion(summaries),
    )
