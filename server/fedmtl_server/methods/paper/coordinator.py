"""The coordinator's part of `fusion-paper`: from the sites' uploads to their fused estimates."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedmtl_common.arrays import Array, require_numbers
from fedmtl_common.families.gaussian import Score
from fedmtl_common.families.registry import BY_LINK
from fedmtl_common.findings import Factored, Findings, Link
from fedmtl_common.methods.paper import Estimate, FusedEstimate, PaperOptions, in_study_units
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Scale
from fedmtl_server.methods.common_scale import common_scale, far_flung
from fedmtl_server.methods.graph import Graph, adjacency
from fedmtl_server.methods.paper.weights import graph_weights, iterated_weights

# Mixing is taken to have failed at a site whose mean prediction it moves by this many of the
# target's standard deviations. A site's own fit gets its mean exactly right.
_MISPLACED = 1


@dataclass(frozen=True)
class Mixed:
    """The result for K sites. Coefficients are (K, d), on `scale`."""

    description: str
    link: Link
    sites: tuple[str, ...]
    scale: Scale
    coefficients: Array
    mixing: Factored
    own_share: Array
    warnings: tuple[str, ...]

    def outcome(self, site: str) -> FusedEstimate:
        if site not in self.sites:
            mean, variation = self.coefficients.mean(axis=0), self.coefficients.std(axis=0)
            return FusedEstimate(self.scale, mean, 0, variation)
        index = self.sites.index(site)
        share = float(self.own_share[index].clip(0, 1))
        return FusedEstimate(self.scale, self.coefficients[index], share, None)

    def findings(self) -> Findings:
        return Findings(
            description=self.description,
            link=self.link,
            sites=self.sites,
            scale=self.scale,
            coefficients=self.coefficients,
            errors=None,
            shared=self.coefficients.mean(axis=0),
            shared_errors=None,
            variation=self.coefficients.std(axis=0),
            groups=np.zeros(len(self.sites), dtype=np.int64),
            affinity=self.mixing,
            threshold=0.5 * BY_LINK[self.link].has_classes,
            final=True,
            affinity_kind="mixing weights",
            warnings=self.warnings,
        )


def check(study: Study, upload: Estimate) -> None:
    scale = upload.moments.scale
    require_numbers("the estimate", upload.coefficients, len(scale.used))
    require_numbers("the estimate", in_study_units(upload.coefficients, scale), len(scale.used))
    require_numbers("the estimate's variance", upload.variance, least=0)


def start(study: Study, uploads: Mapping[str, Estimate], graph: Graph | None) -> Mixed:
    """Mixing is linear, so it is done on the pooled scale; the units decide only the weights."""
    options = study.method
    assert isinstance(options, PaperOptions)
    sites = tuple(uploads)
    moments = [upload.moments for upload in uploads.values()]
    far = far_flung(moments, study)
    scale, pooled = common_scale(moments, study.encoding, far)
    # The scale magnifies the coefficients of curves and pairs, which must not decide the weights.
    sizes = np.where(study.encoding.block < 0, scale.spread, pooled.scale.spread)[scale.used]
    sizes /= scale.spread[scale.used]
    placed = [_place(study, upload, scale, sizes) for upload in uploads.values()]
    estimates, mean_rows, inflation = (np.array(part) for part in zip(*placed, strict=True))
    variances = np.array([upload.variance for upload in uploads.values()])

    origin = np.zeros(len(scale.used))
    if options.units == "standardised":
        origin[0] = pooled.target_mean
    if graph is not None:
        weights = graph_weights(adjacency(graph, sites), options)
    elif options.units == "standardised":
        weights = iterated_weights((estimates - origin) * sizes, variances * inflation, options)
    else:
        weights = iterated_weights(in_study_units(estimates, scale), variances, options)
    mixed = origin + weights.mixing.apply(estimates - origin)

    moved = np.abs(((mixed - estimates) * mean_rows).sum(axis=1))
    misplaced = moved > _MISPLACED * np.sqrt(pooled.target_variance) + 1e-9 * abs(
        pooled.target_mean
    )
    return Mixed(
        f"One-shot fusion as published: {weights.description}, in {options.units} units.",
        (Score() if study.family.has_events else study.family).link,
        sites,
        scale,
        options.constrain(mixed, scale, study.encoding, at=mean_rows),
        weights.mixing,
        weights.own_share,
        _warnings(int(misplaced.sum()), options),
    )


def _place(
    study: Study, upload: Estimate, scale: Scale, sizes: Array
) -> tuple[Array, Array, float]:
    """On `scale`: a site's estimate, its mean design row, and how much its variance grows
    once each coefficient is multiplied by its entry of `sizes`.

    One variance cannot be converted exactly: the error is taken as isotropic on the site's scale.
    """
    moments = upload.moments
    conversion = study.encoding.conversion(scale, moments.scale)
    mean_row = study.encoding.conversion(moments.scale, scale)[0]
    inflation = float((sizes**2 @ conversion**2).mean())
    return conversion @ upload.coefficients, mean_row, inflation


def _warnings(misplaced: int, options: PaperOptions) -> tuple[str, ...]:
    if not misplaced:
        return ()
    fix = 'Set units = "standardised", or use' if options.units == "study" else "Use"
    return (
        f"At {misplaced} of the sites, mixing moved the average prediction by more than the "
        f"target's standard deviation, so their models are not to be trusted. {fix} the default "
        "method, fusion.",
    )
