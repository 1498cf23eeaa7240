"""The model of the sites' coefficients, fitted by its evidence.

    β_k = μ + L·f_k + e_k,    f_k ~ N(0, I),    e_k ~ N(0, D),    D diagonal

The e_k are integrated out exactly, and μ, L and the f_k by variational Bayes. With Θ = [μ, L] and
x_k = (1, f_k), each of Θ's columns is a regression on one entry of x, and they share their code.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np

from fedmtl_common.algebra import apply, inverse, invert_positive, squared_products
from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.progress import Progress
from fedmtl_server.methods.fusion.effect_priors import learn_priors
from fedmtl_server.methods.fusion.measurements import Information, Measurements
from fedmtl_server.methods.fusion.roles import Roles
from fedmtl_server.methods.fusion.variances import Variances

# A group has at least this many sites, so that each member's prior averages three others. There is
# at most one factor for this many sites.
MIN_SUPPORT = 4
# Fitting stops at a step that adds less than this to the log evidence, for each 20 coefficients.
_SETTLED = 0.03
_MOST_STEPS = 40
# A fit whose steps take this many multiplications lasts for seconds, and so says how it is going.
_LONG_STEP = 1e9
_PROGRESS = Progress(every_seconds=3)


@dataclass(frozen=True)
class Hierarchy:
    variances: Variances
    effects: Array
    """(1 + q, d) μ, then the columns of L."""
    effect_variances: Array
    """(1 + q, d) the variances of their zero-mean priors."""
    effect_covariances: Array
    """(1 + q, d, d) their posterior covariances."""
    scores: Array
    """(K, 1 + q) the mean of each site's x."""
    score_covariances: Array
    """(K, 1 + q, 1 + q)"""
    log_volume: float = 0
    """The sum of the log determinants of `effect_covariances`."""
    evidence: float = -np.inf

    @classmethod
    def guess(cls, sites: int, roles: Roles, unit: float) -> "Hierarchy":
        size = len(roles.kinds)
        prior = np.full((1, size), unit)
        prior[0, : roles.intercept] *= 100
        unknown = np.zeros((1, size)), prior, np.zeros((1, size, size))
        return cls(Variances.guess(roles, unit), *unknown, *_no_scores(sites))

    @property
    def score_products(self) -> Array:
        """(K, 1 + q, 1 + q) the mean of x·xᵀ."""
        return self.score_covariances + self.scores[:, :, None] * self.scores[:, None]

    def misfits(self, information: Information) -> Array:
        """(R,) the whitened residuals about each site's centre Θx."""
        images = information.root @ self.effects.T
        return np.asarray(
            information.values - (images * self.scores[information.layout.owners]).sum(1)
        )

    def residuals(self, information: Information) -> Array:
        """(K, d) the gradient of each site's log likelihood at its centre. D times it is e."""
        return information.back(self.misfits(information))

    def score_likelihoods(self, information: Information) -> tuple[Array, Array]:
        """Each site's likelihood of its f, as a precision (K, q, q) and a shift (K, q)."""
        images = information.root @ self.effects.T
        loaded, left = images[:, 1:], information.values - images[:, 0]
        precision = np.empty((len(information.layout.ranks), loaded.shape[1], loaded.shape[1]))
        for sites, rows in information.layout.runs:
            precision[sites] = loaded[rows].mT @ loaded[rows]
        for factor, covariance in enumerate(self.effect_covariances[1:]):
            precision[:, factor, factor] += information.traces(covariance)
        return precision, information.by_site(loaded * left[:, None])

    @property
    def total_variances(self) -> Array:
        """(d,) each coefficient's variance across the sites."""
        return np.asarray(self.variances.values + (self.effects[1:] ** 2).sum(axis=0))

    def with_factors(self, loadings: Array) -> "Hierarchy":
        """The model as the start of a fit with these further columns (m, d) of L."""
        shape = self.total_variances
        priors = (loadings**2 / shape).mean(axis=1, keepdims=True) * shape
        unknown = np.zeros((len(loadings), len(shape), len(shape)))
        return replace(
            self,
            effects=np.vstack([self.effects, loadings]),
            effect_variances=np.vstack([self.effect_variances, priors]),
            effect_covariances=np.vstack([self.effect_covariances, unknown]),
        )

    def for_sites(self, sites: int) -> "Hierarchy":
        """The model as the start of a fit to another set of sites."""
        scores, covariances = _no_scores(sites)
        return replace(self, scores=scores, score_covariances=covariances)


def _no_scores(sites: int) -> tuple[Array, Array]:
    return np.ones((sites, 1)), np.zeros((sites, 1, 1))


def fit(
    measurements: Measurements, model: Hierarchy, rival: float = -np.inf
) -> tuple[Hierarchy, Information]:
    """Raise the evidence from `model`, giving up once the `rival` evidence is out of reach.

    The information returned is under the fitted D.
    """
    variances, evidence = model.variances, -np.inf
    for step in range(1, _MOST_STEPS + 1):
        if (len(measurements.values) + measurements.size) * measurements.size**2 > _LONG_STEP:
            shape = f"{len(measurements):,} sites and {measurements.size:,} terms"
            _PROGRESS.report(f"Fusing {shape}: step {step} with {len(model.effects) - 1} patterns")
        information = measurements.information(variances.values)
        model = replace(model, variances=variances)
        # These are cheap beside `information`, so they are repeated.
        for _ in range(3 if len(model.effects) > 1 else 2):
            model = _update_priors(settle(_update_scores(model, information), information))
        model = _update_scores(model, information)
        variances, promise = variances.improve(*_variance_derivatives(model, information))
        model = replace(model, variances=model.variances.as_certain_as(variances))
        previous, evidence = evidence, _evidence(model, information)
        gain = max(evidence - previous, promise)
        if gain < _SETTLED * (1 + measurements.size / 20) or evidence + 8 * gain < rival:
            break
    return replace(model, evidence=evidence), information


def supported(scores: Array) -> Mask:
    """For each column of (K, m), whether it rests on more than its two most extreme sites."""
    squares = np.sort(scores**2, axis=0)
    return np.asarray(squares[-2:].sum(axis=0) < 2 / 3 * squares.sum(axis=0))


def _update_scores(model: Hierarchy, information: Information) -> Hierarchy:
    sites, width = len(model.scores), len(model.effects)
    if width == model.scores.shape[1] == 1:
        return model
    precision, shift = model.score_likelihoods(information)
    scores, covariances = np.ones((sites, width)), np.zeros((sites, width, width))
    covariances[:, 1:, 1:] = inverse(precision + np.eye(width - 1))
    scores[:, 1:] = apply(covariances[:, 1:, 1:], shift)
    # A factor that has faded, or has narrowed to a few sites, is dropped.
    kept = supported(scores) & ((scores**2).mean(axis=0) > 0.01)
    kept[0] = True
    if kept.all():
        return replace(model, scores=scores, score_covariances=covariances)
    dropped = np.linalg.slogdet(model.effect_covariances[~kept]).logabsdet.sum()
    return replace(
        model,
        log_volume=model.log_volume - dropped,
        effects=model.effects[kept],
        effect_variances=model.effect_variances[kept],
        effect_covariances=model.effect_covariances[kept],
        scores=scores[:, kept],
        score_covariances=covariances[:, kept][:, :, kept],
    )


def settle(model: Hierarchy, information: Information) -> Hierarchy:
    """Each of Θ's columns in turn, given the scores and the priors as they stand."""
    effects, priors = model.effects.copy(), model.effect_variances
    covariances, products = np.empty_like(model.effect_covariances), model.score_products
    root, owners, log_volume = information.root, information.layout.owners, 0.0
    images = root @ effects.T
    for column, effect in enumerate(effects):
        total = information.total(products[:, column, column]) if column else information.precision
        covariances[column], volume = invert_positive(total + np.diag(1 / priors[column]))
        explained = (images * products[owners, column]).sum(axis=1)
        left = model.scores[owners, column] * information.values - explained
        effect += covariances[column] @ (left @ root - effect / priors[column])
        images[:, column], log_volume = root @ effect, log_volume + volume
    return replace(model, effects=effects, effect_covariances=covariances, log_volume=log_volume)


def _update_priors(model: Hierarchy) -> Hierarchy:
    effects, covariances, priors = (
        model.effects,
        model.effect_covariances,
        model.effect_variances.copy(),
    )
    squares = effects**2 + covariances.diagonal(axis1=1, axis2=2)
    priors[1:] *= (squares / priors)[1:].mean(axis=1, keepdims=True)
    resolved, variances = 1 - covariances[0].diagonal() / priors[0], model.variances
    least = np.exp(variances.expected)
    priors[0] = learn_priors(effects[0], resolved, priors[0], variances.roles, least)
    return replace(model, effect_variances=priors)


def _variance_derivatives(model: Hierarchy, information: Information) -> tuple[Array, Array]:
    """The score in D, ½·Σ_k diag(a·aᵀ − P + P·cov(Θx)·P), and Fisher's information ½·Σ_k P∘P."""
    weights = model.score_products.mean(axis=0).diagonal()
    spread = information.times(np.tensordot(weights, model.effect_covariances, 1))
    images, misfits = information.root @ model.effects.T, model.misfits(information)

    def sums(sites: Indices, rows: Indices) -> Array:
        root = information.root[rows]
        middle = spread[rows] @ root.mT - np.eye(rows.shape[1])
        middle += images[rows] @ model.score_covariances[sites] @ images[rows].mT
        middle += misfits[rows, None] * misfits[rows][:, None]
        return np.vstack(
            [np.einsum("kij,kij->j", middle @ root, root), squared_products(root, root)]
        )

    total = reduce(iadd, information.layout.each_run(sums))
    # Estimating μ uses up one site's worth.
    return total[0] / 2, total[1:] * ((1 - 1 / len(model.scores)) / 2)


def _evidence(model: Hierarchy, information: Information) -> float:
    """The variational lower bound on the log evidence, up to a constant."""
    covariances = model.effect_covariances
    misfit = (model.misfits(information) ** 2).sum() + information.log_determinant.sum()
    misfit += np.vdot(information.precision, covariances[0])
    # The likelihoods of the scores hold what the uncertainty of L and of f add to the misfit.
    precision, within = model.score_likelihoods(information)[0], model.score_covariances[:, 1:, 1:]
    misfit += np.vdot(precision, within)
    for factor, covariance in enumerate(covariances[1:], start=1):
        misfit += information.traces(covariance) @ model.scores[:, factor] ** 2
    # Twice the divergences of the scores and of the effects from their priors.
    misfit += (model.score_products.diagonal(axis1=1, axis2=2)[:, 1:] - 1).sum()
    misfit -= np.linalg.slogdet(within).logabsdet.sum() + model.log_volume
    ratios = (model.effects**2 + covariances.diagonal(axis1=1, axis2=2)) / model.effect_variances
    misfit += (ratios - 1 + np.log(model.effect_variances)).sum()
    return model.variances.log_occam_factor() - float(misfit) / 2
