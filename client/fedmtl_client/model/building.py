"""The three models that a study can give: a site's own, the shared one, and every site's."""

from collections.abc import Iterable, Mapping
from datetime import date
from itertools import chain
from typing import Any

import numpy as np

from fedmtl_client.decoding.aliases import NO_ALIASES, Aliases
from fedmtl_client.fitting.fit import Fit
from fedmtl_client.model.baseline import BaselineHazard
from fedmtl_client.model.equation import Equation, inherited
from fedmtl_client.model.model import Model
from fedmtl_client.model.ranges import training_ranges
from fedmtl_client.tables.rows import Batch, Rows, gather
from fedmtl_common.arrays import Array
from fedmtl_common.findings import Findings, SharedEffects
from fedmtl_common.student import quantile_975
from fedmtl_common.study.columns import LEAST_CURVE_KNOTS
from fedmtl_common.study.study import Study
from fedmtl_common.threads import share_out

# A covariance this large takes long enough to pack for the sites to share the processors.
_THREADED_CELLS = 50_000


def site_model(
    study: Study, fit: Fit, rows: Rows, *, site: str | None = None, aliases: Aliases = NO_ALIASES
) -> Model:
    equation = _own_equation(study, fit, rows)
    return _model(study, fit, rows, equation, [fit], site=site, aliases=aliases)


def shared_model(study: Study, findings: Findings) -> Model:
    """For a site that has no rows yet. It rests only on what the sites sent."""
    return every_site_model(study, findings, {}, {}, None)


def every_site_model(
    study: Study,
    shared: Findings | Fit,
    fits: Mapping[str, Fit],
    rows: Mapping[str, Rows],
    site_column: str | None,
    aliases: Aliases = NO_ALIASES,
) -> Model:
    """Each site's equation, and the shared one for a site that took no part."""
    covariances = [own.covariance for own in fits.values() if own.covariance is not None]
    wide = any(each.size > _THREADED_CELLS for each in covariances)
    equations = share_out(lambda site: _own_equation(study, fits[site], rows[site]), fits, wide)
    fit = shared if isinstance(shared, Fit) else _new_site_fit(shared)
    return _model(
        study,
        fit,
        chain.from_iterable(rows.values()),
        Equation.of(fit, study.encoding),
        fits.values(),
        site_column=site_column,
        sites=dict(zip(fits, equations, strict=True)),
        aliases=aliases,
    )


def _model(
    study: Study, fit: Fit, rows: Rows, equation: Equation, fits: Iterable[Fit], **more: Any
) -> Model:
    """`fit` is that of `equation`, and `fits` are the sites'."""
    terms = [study.encoding.terms[index] for index in fit.scale.used]
    return Model(
        fitted=date.today(),
        link=fit.link,
        threshold=fit.threshold,
        equation=equation,
        inherited=inherited(fits, study.encoding),
        ranges=training_ranges(study.encoding, fit.scale, rows),
        terms={term.name: term.meaning for term in terms if term.meaning},
        curves=_curves(study, fit),
        study=study,
        **more,
    )


def _curves(study: Study, fit: Fit) -> dict[str, dict[str, float]]:
    """At the knots and halfway between, which is enough to fix a cubic spline."""
    features, curves = study.encoding.features, {}
    for place, feature in enumerate(features):
        if feature.curve or (study.flexible and len(feature.knots) >= LEAST_CURVE_KNOTS):
            knots = len(feature.knots)
            points = np.interp(np.arange(2 * knots - 1) / 2, range(knots), feature.knots)
            values = np.full((len(points), len(features)), np.nan)
            values[:, place] = points
            effects = study.encoding.design(values, fit.scale) @ fit.coefficients
            labels, changes = (f"{point:.12g}" for point in points), effects - effects[knots - 1]
            curves[feature.name] = dict(zip(labels, changes.tolist(), strict=True))
    return curves


def _own_equation(study: Study, fit: Fit, rows: Rows) -> Equation:
    equation, family = Equation.of(fit, study.encoding), fit.family
    if family.has_shared_level:
        return equation
    slopes, parts = np.append(0, fit.coefficients[1:]), []
    for batch in rows:
        ratios = family.predict(study.encoding.design(batch.values, fit.scale) @ slopes)
        parts.append(Batch(ratios[:, None], batch.target, batch.weight, extra=batch.extra))
    whole = gather(parts)
    return equation.model_copy(update={"baseline": BaselineHazard.of(whole, whole.values[:, 0])})


def _new_site_fit(findings: Findings) -> Fit:
    """The shared effects, as uncertain as they are at a further site.

    Each term's variance is that which gives its range at a new site, so it holds both the spread
    across the sites and the allowance for their being few.
    """
    effects = findings.effects
    if effects is None:
        return Fit(findings.link, findings.scale, findings.shared, threshold=findings.threshold)
    known = np.isfinite(effects.estimate)
    covariance = np.where(np.outer(known, known), np.nan_to_num(effects.covariance), 0)
    errors = 0 if findings.shared_errors is None else findings.shared_errors
    variances = (effects.new_site_reach / quantile_975(None)) ** 2
    variances = np.where(
        known & np.isfinite(variances), variances, errors**2 + findings.variation**2
    )
    np.fill_diagonal(covariance, np.maximum(variances, covariance.diagonal()))
    coefficients = findings.shared + _trusted_change(effects, findings.shared)
    return Fit(findings.link, findings.scale, coefficients, covariance, effects.residual_variance)


def _trusted_change(effects: SharedEffects, penalised: Array) -> Array:
    """From the penalised effects to the unshrunk, in the directions that the data identify.

    Real effects are seldom above 1 on the link's scale, or one residual SD, for an SD of a term.
    An estimate with a greater standard error is mostly noise, and would spoil every prediction.
    So is such a level in logarithms, which runs after one site in a few that has no events.
    """
    change, known = np.nan_to_num(effects.estimate - penalised), np.isfinite(effects.estimate)
    # A number's level cannot run away, and may well differ by many residual SDs between sites.
    known[0] &= effects.residual_variance is None
    variances, axes = np.linalg.eigh(effects.covariance[np.ix_(known, known)])
    vague = axes[:, variances > (effects.residual_variance or 1)]
    change[known] -= vague @ (change[known] @ vague)
    return np.asarray(change)
