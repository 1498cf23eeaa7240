"""The fitted population of sites: each one's prior from the others, and its posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_server.fusion.deviations import Deviations
from fedmtl_server.fusion.groups import Groups, centre_precisions
from fedmtl_server.fusion.hierarchy import Hierarchy
from fedmtl_server.fusion.measurements import Information, Measurements
from fedmtl_server.fusion.odd import fit_without_odd
from fedmtl_server.fusion.structure import add_groups


@dataclass(frozen=True)
class Mixture:
    """Σ_g weights_g · N(means_g, covariance)"""

    weights: Array
    means: Array
    covariance: Array


@dataclass(frozen=True)
class Population:
    measurements: Measurements
    """Of all K sites."""
    fitted: Mask
    """The sites that the model rests on. `hierarchy` and `groups` have a row for each of these."""
    odd: Mask
    hierarchy: Hierarchy
    groups: Groups
    deviations: Deviations

    @classmethod
    def fit(
        cls, measurements: Measurements, unit: float, odd: Mask, max_groups: int, *, intercept: bool
    ) -> "Population":
        """`unit` is the variance of the target, and `odd` the sites already known to be so."""
        start = Hierarchy.guess(len(measurements), measurements.size, unit, intercept=intercept)
        model, information, fitted, odd = fit_without_odd(measurements, start, odd)
        model, information, groups = add_groups(
            measurements[fitted], model, information, max_groups
        )
        return cls(measurements, fitted, odd, model, groups, Deviations.of(model, information))

    def prior(self, site: int | None) -> Mixture:
        """For the site at this position, with its own part taken out; None for a newcomer."""
        model, groups = self.hierarchy, self.groups
        effects, covariances = model.effects, model.effect_covariances
        sizes, centres, totals = (
            groups.membership.sum(axis=0),
            groups.centres,
            self._centre_precisions,
        )
        row = int(self.fitted[:site].sum()) if site is not None and self.fitted[site] else None
        if row is not None:
            own = self._score_squares[row, :, None, None] * self._information.precision[row]
            covariances = np.linalg.inv(self._effect_precisions - own)
            effects = effects - model.scores[row, :, None] * (covariances @ self._residuals[row])
            own = groups.membership[row, :, None, None] * self._score_precisions[row]
            sizes, totals = sizes - groups.membership[row], totals - own
            pulls = own @ (groups.estimates[row] - centres)[:, :, None]
            centres = centres - np.linalg.solve(totals, pulls)[:, :, 0]
        weights, loadings = sizes / sizes.sum(), effects[1:]
        within = groups.within + (weights[:, None, None] * np.linalg.inv(totals)).sum(axis=0)
        covariance = covariances.sum(axis=0) + loadings.T @ within @ loadings
        covariance += self.deviations.covariance(row)
        return Mixture(weights, effects[0] + centres @ loadings, (covariance + covariance.T) / 2)

    @cached_property
    def posterior(self) -> tuple[Array, Array]:
        """(K, d) every site's coefficients, and their standard errors."""
        model, information = self.hierarchy, self._information
        values, loadings = model.variances.values, model.effects[1:]
        scores, score_covariances = self.groups.posterior()
        centres = model.effects[0] + scores @ loadings
        pulls = (information.precision @ centres[:, :, None])[:, :, 0]
        means, variances = np.empty((2, len(self.fitted), len(values)))
        means[self.fitted] = centres + values * (information.shift - pulls)
        # β = (I − D·P)·centre + D·shift, and given its centre it has covariance D − D·P·D.
        shared = model.effect_covariances.sum(axis=0)
        carried = loadings.T - values[:, None] * information.times(loadings.T)
        own = information.sandwiches(shared) - information.precision.diagonal(axis1=1, axis2=2)
        cross = np.einsum("kij,ij->ki", information.precision, shared)
        variances[self.fitted] = values + shared.diagonal() + values**2 * own - 2 * values * cross
        variances[self.fitted] += ((carried @ score_covariances) * carried).sum(axis=2)
        for site in np.flatnonzero(~self.fitted):
            means[site], variances[site] = self._alone(int(site))
        return means, np.sqrt(np.maximum(variances, 0))

    def _alone(self, site: int) -> tuple[Array, Array]:
        """An odd site's own estimate, completed by the shared effects where it measured nothing."""
        design, values = self.measurements.design[site], self.measurements.values[site]
        inverse, shared = np.linalg.pinv(design), self.hierarchy.effects[0]
        unmeasured = (np.eye(len(shared)) - inverse @ design) ** 2 @ self.variation**2
        return shared + inverse @ (values - design @ shared), (inverse**2).sum(axis=1) + unmeasured

    @property
    def variation(self) -> Array:
        """(d,) each coefficient's standard deviation across the sites."""
        return np.sqrt(self.hierarchy.total_variances)

    @property
    def shared_errors(self) -> Array:
        """(d,) the standard errors of the mean coefficients."""
        model = self.hierarchy
        sampling = (model.effects[1:] ** 2).sum(axis=0) / len(model.scores)
        return np.sqrt(model.effect_covariances[0].diagonal() + sampling)

    @property
    def labels(self) -> Indices:
        """(K,) each site's likeliest group, largest first. Sites left out form one more group."""
        likeliest = self.groups.membership.argmax(axis=1)
        ranks = np.argsort(np.argsort(-np.bincount(likeliest), kind="stable"))
        labels = np.full(len(self.fitted), len(ranks))
        labels[self.fitted] = ranks[likeliest]
        return labels

    def mixing_weights(self) -> Array:
        """(K, K) the share of the row's coefficients that comes from the column's site.

        A site keeps tr(D·P)/d for itself. The rest is divided in proportion to each site's part
        in the shared effects, times how alike the two are in their groups or else their factors.
        """
        model, information, membership = self.hierarchy, self._information, self.groups.membership
        traits = (
            model.scores if membership.shape[1] == 1 else membership / np.sqrt(membership.sum(0))
        )
        weights = np.maximum(traits @ traits.T, 1e-12)
        weights *= information.traces(model.effect_covariances[:1])[:, 0]
        own = (information.precision.diagonal(axis1=1, axis2=2) * model.variances.values).mean(1)
        weights *= ((1 - own) / weights.sum(axis=1))[:, None]
        everyone = np.eye(len(self.fitted))
        everyone[np.ix_(self.fitted, self.fitted)] = weights + np.diag(own)
        return everyone

    @cached_property
    def _information(self) -> Information:
        return self.measurements[self.fitted].information(self.hierarchy.variances.values)

    @cached_property
    def _residuals(self) -> Array:
        return self.hierarchy.residuals(self._information)

    @cached_property
    def _score_squares(self) -> Array:
        return self.hierarchy.score_products.diagonal(axis1=1, axis2=2)

    @cached_property
    def _effect_precisions(self) -> Array:
        columns = zip(self._score_squares.T, self.hierarchy.effect_variances, strict=True)
        return np.array([self._information.total(w) + np.diag(1 / prior) for w, prior in columns])

    @cached_property
    def _score_precisions(self) -> Array:
        return self.groups.precisions

    @cached_property
    def _centre_precisions(self) -> Array:
        return centre_precisions(self.groups.membership, self._score_precisions)
