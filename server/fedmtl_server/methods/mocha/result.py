"""A finished run: each site's penalty, and the coordinator's findings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fedmtl_common.arrays import Array
from fedmtl_common.findings import Factored, Findings, Round
from fedmtl_common.methods.mocha import LOSSES, Penalty, RelationshipName, Setup, Shrinkage
from fedmtl_common.terms.moments import Scale
from fedmtl_common.wording import count, listing
from fedmtl_server.methods.mocha.certificate import Certificate
from fedmtl_server.methods.mocha.federation import Federation
from fedmtl_server.methods.mocha.regulariser import Regulariser

# Each penalty in words, and what its task correlations compare.
_PENALTIES: dict[RelationshipName, tuple[str, Literal["departures", "models", "assumptions"]]] = {
    "deviations": ("that learns how the sites differ from their mean model", "departures"),
    "learned": ("that learns how the sites' models are related", "models"),
    "mean": ("that draws every site toward the mean model", "assumptions"),
    "graph": ("that draws together the sites that the graph joins", "assumptions"),
    "fixed": ("that relates the sites as omega says", "assumptions"),
}
# Enough to make a learned Σ invertible, and too little to show in it.
_SMOOTHING = 1e-12


@dataclass(frozen=True)
class Result:
    federation: Federation
    regulariser: Regulariser
    certificate: Certificate
    history: tuple[Round, ...]

    @property
    def converged(self) -> bool:
        gap = self.certificate.gap
        return gap is not None and gap <= self.federation.options.tol

    @cached_property
    def covariance(self) -> Factored:
        """Σ = Ω⁻¹ (K, K)"""
        return self.regulariser.covariance(self.certificate.best, _SMOOTHING)

    @property
    def objective(self) -> str:
        federation, options = self.federation, self.federation.options
        notes = ["weighted by their rows"] if options.site_weights == "rows" else []
        summarised = len(federation.summarised.intersection(federation.sites))
        if summarised and not LOSSES[federation.loss].has_residual_variance:
            notes.append(f"as summarised at {count(summarised, 'site')}")
        aside = f", {' and '.join(notes)}," if notes else ""
        penalty, _ = _PENALTIES[options.relationship]
        return (
            f"the sum of the sites' mean {federation.loss} losses{aside} plus a penalty {penalty}"
        )

    @property
    def ending(self) -> str:
        gap, tolerance = self.certificate.gap, self.federation.options.tol
        rounds = count(len(self.history), "round")
        if self.converged:
            return f"It certified a relative duality gap of {gap:.2g} after {rounds}."
        reached = "no certified gap" if gap is None else f"a relative duality gap of {gap:.2g}"
        options = self.federation.options
        fix = "Raise max_rounds" + (", or leave sigma out" if options.sigma else "")
        return (
            f"It stopped after {rounds} with {reached}, short of its tolerance of {tolerance:g}, "
            f"so the model is not certified optimal. {fix}."
        )

    def outcome(self, site: str) -> Penalty:
        position = self.federation.positions.get(site)
        shrinkage = self._newcomer if position is None else self._shrinkages[position]
        # C needs no change of units, since a squared loss grows with them as the penalty does.
        standard = Shrinkage(
            self._in_units(shrinkage.mean, self.federation.setup_of(site)),
            shrinkage.factor / self._damping,
            shrinkage.variances / self._damping**2,
            shrinkage.own_share,
        )
        gap, rescaled = self.certificate.gap, site in self.federation.units
        return Penalty(self._scale, standard, self.regulariser.lam, gap, self.converged, rescaled)

    def findings(self) -> Findings:
        federation, options = self.federation, self.federation.options
        coefficients = self._in_units(self.certificate.best, federation.setup)
        warnings = [] if self.converged else [self.ending]
        if federation.lost:
            warnings.append(
                f"{listing(federation.lost)} left during the run. The model and its gap cover the "
                f"other {count(len(federation.sites), 'site')}."
            )
        if federation.units:
            warnings.append(
                f"The target looks to be in other units at {listing(federation.units)}. It was "
                "rescaled there to the usual site's mean and spread, and is shown so."
            )
        chosen = "" if options.lam else ", which the sites' evidence chose"
        return Findings(
            description=f"{options.variant.capitalize()} MOCHA minimised {self.objective}, at "
            f"λ = {self.regulariser.lam:.3g}{chosen}. {self.ending} The shared effects are the "
            "means of penalised models, so they are drawn toward 0 and have no intervals.",
            link=LOSSES[federation.loss].link,
            sites=federation.sites,
            scale=self._scale,
            coefficients=coefficients,
            errors=None,
            shared=coefficients.mean(axis=0),
            shared_errors=None,
            variation=coefficients.std(axis=0, ddof=1),
            groups=np.zeros(len(coefficients), dtype=np.int64),
            affinity=_correlations(self.covariance),
            affinity_kind="task correlations",
            warnings=tuple(warnings),
            history=self.history,
            tolerance=options.tol,
            correlations_of=_PENALTIES[options.relationship][1],
        )

    @cached_property
    def _shrinkages(self) -> list[Shrinkage]:
        return self.federation.shrinkages(self.regulariser, self.certificate.best)

    @cached_property
    def _newcomer(self) -> Shrinkage:
        return self.federation.newcomer(self.regulariser, self.certificate.best)

    @cached_property
    def _scale(self) -> Scale:
        """The scale on which the terms have unit variance."""
        scale = self.federation.setup.scale
        return Scale(scale.centre, scale.spread / self.federation.damping)

    @cached_property
    def _damping(self) -> Array:
        return self.federation.damping[self._scale.used]

    def _in_units(self, models: Array, setup: Setup) -> Array:
        models = models / self._damping * setup.target_spread
        models[..., 0] += setup.target_centre
        return models


def _correlations(covariance: Factored) -> Factored:
    variances = covariance.diagonal + np.einsum("kr,rk->k", covariance.left, covariance.right)
    spreads = np.sqrt(variances)
    left, right = covariance.left / spreads[:, None], covariance.right / spreads
    return Factored(covariance.diagonal / variances, left, right)
