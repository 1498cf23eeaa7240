"""The fitted population of sites: each one's prior from the others, and its posterior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_common.algebra import apply, whitening
from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.findings import Factored
from fedmtl_server.methods.fusion.deviations import Deviations
from fedmtl_server.methods.fusion.groups import Groups
from fedmtl_server.methods.fusion.hierarchy import Hierarchy, settle
from fedmtl_server.methods.fusion.measurements import Information, Measurements
from fedmtl_server.methods.fusion.odd import fit_without_odd
from fedmtl_server.methods.fusion.roles import Roles
from fedmtl_server.methods.fusion.structure import add_groups


@dataclass(frozen=True)
class Mixture:
    """Σ_g weights_g · N(means_g, covariance)"""

    weights: Array
    means: Array
    covariance: Array
    """(d, m) the columns that were asked for."""
    variances: Array
    """(d,) the whole diagonal."""


@dataclass(frozen=True)
class Population:
    measurements: Measurements
    """Of all K sites."""
    fitted: Mask
    """The sites that the model rests on. `hierarchy` and `groups` have a row for each of these."""
    odd: Mask
    hierarchy: Hierarchy
    groups: Groups
    information: Information
    """Of the fitted sites, under the fitted D."""

    @classmethod
    def fit(
        cls,
        measurements: Measurements,
        unit: float,
        odd: Mask,
        max_groups: int,
        roles: Roles,
        start: "Population | None" = None,
    ) -> "Population":
        """`unit` is the variance of the target, and `odd` the sites already known to be so.

        `start` is a fit to much the same measurements, which saves most of the steps.
        """
        model = start.hierarchy if start else Hierarchy.guess(len(measurements), roles, unit)
        model, information, fitted, odd = fit_without_odd(measurements, model, odd)
        model, information, groups = add_groups(
            measurements[fitted], model, information, max_groups
        )
        return cls(measurements, fitted, odd, settle(model, information), groups, information)

    @cached_property
    def deviations(self) -> Deviations:
        return Deviations.of(self.hierarchy, self.information)

    def prior(self, site: int | None, terms: Indices | None = None) -> Mixture:
        """For the site at this position, with its own part taken out; None for a newcomer.

        Only the covariance's columns for `terms` are worked out, or all if none are given.
        """
        row = int(self._rows[site]) if site is not None and self.fitted[site] else None
        terms = np.arange(self.measurements.size) if terms is None else terms
        effects, lost = self._effects_without(row)
        weights, centres, within = self.groups.without(row)
        loadings, shared = effects[1:], self._shared_covariance
        spread = within @ loadings
        covariance, variances = self.deviations.covariance(row, terms)
        covariance += shared[:, terms] + lost.T @ lost[:, terms] + loadings.T @ spread[:, terms]
        variances += shared.diagonal() + (lost**2).sum(axis=0) + (loadings * spread).sum(axis=0)
        return Mixture(weights, effects[0] + centres @ loadings, covariance, variances)

    def _effects_without(self, row: int | None) -> tuple[Array, Array]:
        """μ and L with one site's term taken out of each regression, and the root (m, d) of what
        that adds to the sum of their covariances.

        Without w·WᵀW, a covariance S grows by S·Wᵀ·(I/w − W·S·Wᵀ)⁻¹·W·S.
        """
        model = self.hierarchy
        if row is None:
            return model.effects, np.zeros((0, self.measurements.size))
        rows, squares = self.information.layout.rows(row), self._score_squares[row, :, None, None]
        root = self.information.root[rows]
        carried = root @ model.effect_covariances
        left = np.eye(len(root)) * (1 + 1e-12) - squares * (carried @ root.T)
        whiten = whitening(left)
        lost = whiten @ carried
        shifts = model.scores[row, :, None] * apply(lost.mT, whiten @ self._misfits[rows])
        return model.effects - shifts, (lost * np.sqrt(squares)).reshape(-1, root.shape[1])

    @cached_property
    def coefficients(self) -> Array:
        """(K, d) every site's posterior mean."""
        model, information = self.hierarchy, self.information
        scores = np.column_stack([model.scores[:, 0], self.groups.posterior()[0]])
        residuals = replace(model, scores=scores).residuals(information)
        means = np.empty((len(self.fitted), self.measurements.size))
        means[self.fitted] = scores @ model.effects + model.variances.values * residuals
        for site, (mean, _) in self._left_out.items():
            means[site] = mean
        return means

    @cached_property
    def errors(self) -> Array:
        """(K, d) every site's posterior standard deviations.

        β = (I − D·P)·centre + D·shift, and given its centre it has covariance D − D·P·D.
        """
        values, loadings = self.hierarchy.variances.values, self.hierarchy.effects[1:]
        score_covariances, shared = self.groups.posterior()[1], self._shared_covariance
        variances = np.empty((len(self.fitted), len(values)))
        places, spread = np.flatnonzero(self.fitted), self.information.times(shared)

        def fill(sites: Indices, rows: Indices) -> None:
            root, patterns = self.information.root[rows], score_covariances[sites] @ loadings
            carried, scaled = spread[rows] + root @ loadings.T @ patterns, root * values
            gained = scaled * (carried @ root.mT @ scaled - scaled - 2 * carried)
            before = values + shared.diagonal() + (patterns * loadings).sum(axis=1)
            variances[places[sites]] = before + gained.sum(axis=1)

        list(self.information.layout.each_run(fill))
        for site, (_, variance) in self._left_out.items():
            variances[site] = variance
        return np.sqrt(np.maximum(variances, 0))

    @cached_property
    def _left_out(self) -> dict[int, tuple[Array, Array]]:
        return {site: self._alone(site) for site in np.flatnonzero(~self.fitted).tolist()}

    def _alone(self, site: int) -> tuple[Array, Array]:
        """An odd site's own estimate, completed by the shared effects where it measured nothing."""
        rows = self.measurements.layout.rows(site)
        design, values = self.measurements.design[rows], self.measurements.values[rows]
        solver, shared = np.linalg.pinv(design), self.hierarchy.effects[0]
        unmeasured = (np.eye(len(shared)) - solver @ design) ** 2 @ self.variation**2
        return shared + solver @ (values - design @ shared), (solver**2).sum(axis=1) + unmeasured

    @property
    def variation(self) -> Array:
        """(d,) each coefficient's standard deviation across the sites."""
        return np.sqrt(self.hierarchy.total_variances)

    @property
    def shared_errors(self) -> Array:
        """(d,) the standard errors of the mean coefficients."""
        model = self.hierarchy
        sampling = (model.effects[1:] ** 2).sum(axis=0) / len(model.scores)
        return np.asarray(np.sqrt(model.effect_covariances[0].diagonal() + sampling))

    @property
    def labels(self) -> Indices:
        """(K,) each site's likeliest group, largest first. Sites left out form one more group."""
        likeliest = self.groups.membership.argmax(axis=1)
        ranks = np.argsort(np.argsort(-np.bincount(likeliest), kind="stable"))
        labels = np.full(len(self.fitted), len(ranks))
        labels[self.fitted] = ranks[likeliest]
        return labels

    def mixing_weights(self) -> Factored:
        """The share of the row's coefficients that comes from the column's site.

        A site keeps tr(D·P)/d for itself. The rest is divided in proportion to each site's part
        in the shared effects, times how alike the two are in their groups or else their factors.
        """
        model, information, membership = self.hierarchy, self.information, self.groups.membership
        traits = membership / np.sqrt(membership.sum(axis=0))
        if membership.shape[1] == 1:
            traits = np.maximum(np.hstack([model.scores, -model.scores[:, 1:]]), 0)
        parts = traits.T * (information.traces(model.effect_covariances[0]) + 1e-300)
        own = np.ones(len(self.fitted))
        own[self.fitted] = (information.diagonals * model.variances.values).mean(axis=1)
        left, right = np.zeros((len(own), len(parts))), np.zeros((len(parts), len(own)))
        left[self.fitted] = traits / (traits @ parts.sum(axis=1))[:, None]
        right[:, self.fitted] = parts
        return Factored(own, left * (1 - own)[:, None], right)

    @cached_property
    def _rows(self) -> Indices:
        return np.cumsum(self.fitted) - 1

    @cached_property
    def _misfits(self) -> Array:
        return self.hierarchy.misfits(self.information)

    @cached_property
    def _score_squares(self) -> Array:
        return self.hierarchy.score_products.diagonal(axis1=1, axis2=2)

    @cached_property
    def _shared_covariance(self) -> Array:
        return np.asarray(self.hierarchy.effect_covariances.sum(axis=0))
