"""`fedmtl.mocha`: MOCHA on arrays that you already have, used as given."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fedmtl._arrays import as_numbers
from fedmtl._mocha_inputs import LARGEST, as_edges, as_problems
from fedmtl_client.methods.mocha.problem import Problem
from fedmtl_client.methods.mocha.worker import Worker
from fedmtl_common.arrays import Array
from fedmtl_common.errors import FedmtlError
from fedmtl_common.findings import Round
from fedmtl_common.methods.mocha import (
    LocalSolver,
    LossName,
    MochaOptions,
    RelationshipName,
    Setup,
    SiteWeights,
    Variant,
)
from fedmtl_common.terms.moments import Scale
from fedmtl_server.methods.mocha import Federation, Result, Run

log = logging.getLogger("fedmtl")


@dataclass(frozen=True)
class MochaRound(Round):
    primal: float | None
    """The lowest objective value so far that every site has scored."""
    dual: float
    """The highest lower bound so far."""
    seconds: float
    """Processor time since the first round began."""


@dataclass(frozen=True, eq=False)
class MochaResult:
    coef: Array
    """(sites, d)"""
    gap: float
    """(primal − dual) / primal, which bounds how far `coef` is from optimal; inf if unknown."""
    primal: float
    dual: float
    converged: bool
    n_rounds: int
    variant: Variant
    objective: str
    history: tuple[MochaRound, ...] = field(repr=False)
    _result: Result = field(repr=False)

    @cached_property
    def omega(self) -> Array:
        """(sites, sites) Ω; built on first use. A learned one is the Ω step at `coef`."""
        return np.asarray(np.linalg.inv(self._result.covariance.matrix()))


def mocha(
    Xs: Sequence[ArrayLike],
    ys: Sequence[ArrayLike],
    loss: LossName = "hinge",
    lam: float = 1e-3,
    tol: float = 1e-3,
    *,
    exposures: Sequence[ArrayLike] | None = None,
    max_rounds: int = 1_000,
    variant: Variant = "accelerated",
    relationship: RelationshipName | None = None,
    omega: ArrayLike | None = None,
    graph: ArrayLike | None = None,
    site_weights: SiteWeights = "equal",
    rounds_per_omega: int = 20,
    sigma: float | None = None,
    local_solver: LocalSolver = "auto",
    passes: float | None = None,
    share: float = 1,
    drop_rate: float = 0,
    speed_spread: float = 1,
    seed: int = 0,
    callback: Callable[[MochaRound, Array], object] | None = None,
) -> MochaResult:
    """Minimise Σ_k f_k(w_k) + (λ/2)·tr(WᵀΩW), by default over Ω too, to a certified gap.

    f_k is site k's mean loss. The sites and the coordinator exchange the messages of a study,
    but nothing is scaled or screened and no intercept is added.

    Args:
        Xs: One (rows, d) array for each site.
        ys: One (rows,) array for each site: −1 and +1, any numbers for the squared loss, or
            counts for the Poisson loss.
        loss: "hinge", "logistic", "squared" (half the squared error) or "poisson" (half the
            deviance).
        lam: λ.
        tol: Stop at this relative duality gap...
        max_rounds: ...or after this many rounds.
        exposures: For the Poisson loss, one (rows,) array for each site. A row's expected count is
            its exposure times exp(x·w).
        variant: "accelerated" across rounds, or "plain" for the published algorithm.
        relationship: "learned" (the default), "deviations", "mean", "graph" (the default when
            `graph` is given) or "fixed".
        omega: (sites, sites) Ω for "fixed", or the plain variant's Ω₀ for "learned".
        graph: (sites, sites) non-negative similarities.
        site_weights: "equal", or "rows" to weight each f_k by its rows over the average site's.
        rounds_per_omega: The plain variant's rounds between two Ω steps.
        sigma: The plain variant's σ′; by default the smallest that is known to be safe.
        local_solver: "coordinate" ascent, the same "accelerated", or "auto".
        passes: The most passes over its rows that a site makes in a round; 1 for plain.
        share: The share of sites asked for a vector each round, largest gaps first.
        drop_rate: The chance that a site misses a round.
        speed_spread: The fastest site affords this many times the slowest's passes.
        seed: For the order of the rows and for the stragglers.
        callback: Called after each round with its record and the best (sites, d) model so far.
    """
    if lam is None or loss is None:
        raise FedmtlError("give loss and lam; MochaRegressor and MochaClassifier can choose them")
    settings = {
        "loss": loss,
        "lam": lam,
        "tol": tol,
        "max_rounds": max_rounds,
        "variant": variant,
        "relationship": relationship or ("learned" if graph is None else "graph"),
        "omega": None if omega is None else as_numbers("omega", omega, largest=LARGEST).tolist(),
        "graph": None if graph is None else "given",
        "site_weights": site_weights,
        "rounds_per_omega": rounds_per_omega,
        "sigma": sigma,
        "local_solver": local_solver,
        "passes": passes,
        "share": share,
        "drop_rate": drop_rate,
        "speed_spread": speed_spread,
        "seed": seed,
    }
    options = MochaOptions.parse(settings, "mocha")
    problems = as_problems(Xs, ys, exposures, loss)
    run = _start(options, loss, problems, graph)
    workers = {str(site): Worker(problem, options) for site, problem in enumerate(problems)}
    return _drive(run, workers, callback)


def _start(
    options: MochaOptions, loss: LossName, problems: Sequence[Problem], graph: ArrayLike | None
) -> Run:
    sites, size = tuple(map(str, range(len(problems)))), problems[0].rows.design.shape[1]
    rows = np.array([len(problem.rows) for problem in problems], dtype=np.float64)
    as_given = Setup(Scale(np.zeros(size), np.ones(size)), 0.0, 1.0)
    mean, blocks = float(rows.mean()), np.zeros(size, dtype=np.int64)
    federation = Federation(options, loss, as_given, sites, rows, mean, mean, blocks, np.ones(size))
    edges = None if graph is None else as_edges(graph, len(sites))
    return Run.start(federation, edges, ridge=1 / federation.mean_size)


def _drive(
    run: Run, workers: dict[str, Worker], callback: Callable[[MochaRound, Array], object] | None
) -> MochaResult:
    state: Run | Result = run
    history, began = [], time.process_time()
    while isinstance(state, Run):
        updates = {site: workers[site].answer(task) for site, task in state.tasks.items()}
        state = state.advance(updates, frozenset())
        certificate, seconds = state.certificate, time.process_time() - began
        record, primal, dual = vars(state.history[-1]), certificate.primal, certificate.dual
        history.append(MochaRound(**record, primal=primal, dual=dual, seconds=seconds))
        if callback is not None:
            callback(history[-1], certificate.best.copy())
    if not state.converged:
        log.warning("MOCHA did not converge. %s", state.ending)
    gap, primal = state.certificate.gap, state.certificate.primal
    return MochaResult(
        coef=state.certificate.best.copy(),
        gap=np.inf if gap is None else gap,
        primal=np.inf if primal is None else primal,
        dual=state.certificate.dual,
        converged=state.converged,
        n_rounds=len(history),
        variant=state.federation.options.variant,
        objective=state.objective,
        history=tuple(history),
        _result=state,
    )
