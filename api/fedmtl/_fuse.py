"""`fedmtl.fuse`: one-shot fusion of estimates that you already have."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fedmtl._arrays import as_numbers
from fedmtl_common.arrays import Array
from fedmtl_common.errors import FedmtlError
from fedmtl_common.findings import Factored
from fedmtl_common.methods.paper import PaperOptions
from fedmtl_server.methods.fusion import fuse_gaussians
from fedmtl_server.methods.graph import checked_similarities
from fedmtl_server.methods.isotropic import fitted_weights
from fedmtl_server.methods.paper.weights import graph_weights, iterated_weights, oracle_weights


@dataclass(frozen=True, eq=False)
class FuseResult:
    estimates: Array
    """(sites, d) the fused estimates."""
    description: str
    """How the weights were found."""
    _weights: Callable[[], Array] = field(repr=False)

    @cached_property
    def weights(self) -> Array:
        """(sites, sites) how much the row's site takes from the column's; built on first use.

        Before any constraint, the fused estimates are `weights @` the given ones. The exception is
        "bayes" with covariances, which mixes each direction differently: there this is a summary.
        """
        return self._weights()


def fuse(
    estimates: ArrayLike,
    variances: ArrayLike,
    method: Literal["bayes", "paper"] = "bayes",
    *,
    iterations: int | Literal["auto"] | None = None,
    threshold: float | None = None,
    graph: ArrayLike | None = None,
    lam: float | None = None,
    truth: ArrayLike | None = None,
    lower: float | None = None,
    upper: float | None = None,
    radius: float | None = None,
) -> FuseResult:
    """Improve each site's unbiased estimate by mixing in the others'.

    Args:
        estimates: (sites, d), all in the same units.
        variances: (sites,) each estimate's total variance E‖error‖², which is the sum over its d
            coefficients; or (sites, d, d) covariances, of which "paper" uses the traces.
        method: "bayes" fits the sites' similarity by marginal likelihood and needs no tuning.
            "paper" is the published algorithm, and takes the next five arguments.
        iterations: Of Algorithm 1: 2 if not given, or "auto" to minimise an estimate of the error.
        threshold: Mixing weights smaller than this in size become 0.
        graph: (sites, sites) non-negative similarities, for Theorem 1's weights.
        lam: How strongly `graph` pulls sites together; 1 if not given.
        truth: (sites, d) the true coefficients of a simulation, for Theorem 2's oracle weights.
        lower, upper: A box onto which every coefficient is projected; `lower=0` for non-negative.
        radius: A ball round 0 onto which each site's estimate is projected.
    """
    local = as_numbers("estimates", estimates)
    if local.ndim != 2 or not local.size:
        raise FedmtlError(f"estimates has shape {local.shape}; give (sites, d), one row a site")
    spread = _variances(variances, *local.shape)
    _check_choice(
        method, iterations=iterations, threshold=threshold, graph=graph, lam=lam, truth=truth
    )
    settings = {"iterations": iterations, "threshold": threshold, "lam": lam}
    settings |= {"lower": lower, "upper": upper, "radius": radius}
    given = {name: value for name, value in settings.items() if value is not None}
    options = PaperOptions.parse(given, "fuse")

    if method == "bayes" and spread.ndim == 3:
        fused = fuse_gaussians(local, spread)
        description = "Posterior means under a prior fitted to the estimates and their covariances"
        return FuseResult(
            options.project(fused.estimates), description, partial(getattr, fused, "weights")
        )
    totals = spread if spread.ndim == 1 else np.einsum("kii->k", spread)
    if method == "bayes":
        mixing, form = fitted_weights(local, totals)
        description = f"Theorem 2 with a fitted C, whose likeliest form is: {form}"
    else:
        mixing, description = _published(local, totals, graph, truth, options)
    return FuseResult(options.project(mixing.apply(local)), description, mixing.matrix)


def _published(
    estimates: Array,
    variances: Array,
    graph: ArrayLike | None,
    truth: ArrayLike | None,
    options: PaperOptions,
) -> tuple[Factored, str]:
    if truth is not None:
        known = as_numbers("truth", truth, estimates.shape)
        return oracle_weights(known, variances), "Theorem 2 with the true C"
    if graph is None:
        weights = iterated_weights(estimates, variances, options)
    else:
        sites = len(estimates)
        weights = graph_weights(checked_similarities(graph, sites, sites), options)
    return weights.mixing, weights.description


def _check_choice(method: str, **arguments: object) -> None:
    """Refuse an argument that would have no effect."""
    if method not in ("bayes", "paper"):
        raise FedmtlError(f'there is no method {method!r}; choose "bayes" or "paper"')
    given = [name for name, value in arguments.items() if value is not None]
    if given and method == "bayes":
        raise FedmtlError(f'{given[0]} belongs to the published algorithm; add method="paper"')
    if "lam" in given and "graph" not in given:
        raise FedmtlError("lam is the strength of a graph; give the graph too, or leave lam out")
    for source, allowed in ("truth", ()), ("graph", ("lam", "threshold")):
        if source in given and (idle := sorted(set(given) - {source, *allowed})):
            raise FedmtlError(f"{source} sets the weights, so {idle[0]} has no part; leave one out")


def _variances(values: ArrayLike, sites: int, width: int) -> Array:
    variances = as_numbers("variances", values)
    if variances.shape not in ((sites,), (sites, width, width)):
        raise FedmtlError(
            f"variances has shape {variances.shape}; give ({sites},), the total variance of each "
            f"site's estimate, or ({sites}, {width}, {width}), its covariance"
        )
    diagonals = variances if variances.ndim == 1 else np.einsum("kii->ki", variances)
    if diagonals.min() < 0:
        site = np.argwhere(diagonals < 0)[0, 0]
        raise FedmtlError(f"variances[{site}] is negative; a variance is 0 or more")
    if variances.ndim == 3:
        lopsided = np.abs(variances - variances.mT).max(axis=(1, 2)) > 1e-6 * diagonals.max(axis=1)
        if lopsided.any():
            raise FedmtlError(
                f"variances[{lopsided.argmax()}] is not symmetric, as a covariance is"
            )
    return variances
