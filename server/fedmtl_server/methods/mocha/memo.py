"""What a checkpoint keeps of a run. The keys are a stored format."""

from dataclasses import replace

import numpy as np

from fedmtl_common.findings import Round
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Scale
from fedmtl_server.engine.method import Memo
from fedmtl_server.methods.mocha.certificate import Certificate
from fedmtl_server.methods.mocha.choice import Choice
from fedmtl_server.methods.mocha.ledger import Ledger
from fedmtl_server.methods.mocha.result import Result
from fedmtl_server.methods.mocha.run import Run

_COUNTS = ("uploads", "scalar_replies", "downloads")
_REPLIES = ("vectors", "conjugates", "models", "losses")
# Up to this many rounds at one λ are run again after a crash, which gives the very same result.
# A longer solve goes on from where it was, without its momentum.
_REPEATED = 50


def saved(state: Run | Result) -> Memo:
    """`models` are in the target's units, on the scale of `centre` and `spread`."""
    if isinstance(state, Run) and state.rounds_at_lam <= _REPEATED:
        state = state.origin or state
    setup, history = state.federation.setup, state.history
    models = state.certificate.best * setup.target_spread
    models[:, 0] += setup.target_centre
    asked = np.zeros((len(history), len(models)), dtype=bool)
    for row, entry in zip(asked, history, strict=True):
        row[entry.asked] = True
    memo = {
        "sites": np.array(state.federation.sites),
        "finished": np.array(isinstance(state, Result)),
        "lam": np.array(state.regulariser.lam),
        "gap": np.array(state.certificate.gap, dtype=float),
        "centre": setup.scale.centre,
        "spread": setup.scale.spread,
        "models": models,
        "history_asked": asked,
    }
    for name in ("lam", "gap", "passes", *_COUNTS):
        memo[f"history_{name}"] = np.array([getattr(r, name) for r in history], dtype=float)
    if isinstance(state, Run) and history:
        memo["trials_left"] = np.array(state.choice.trials_left if state.choice else 0)
        memo["mean_ridge"] = np.array(state.regulariser.mean_ridge, dtype=float)
        memo["pace"] = np.array(state.scheme.pace)
        memo |= {f"site_{name}": getattr(state.ledger, name) for name in _REPLIES}
    return memo


def restore(fresh: Run, encoding: Encoding, memo: Memo) -> Run | Result:
    kept = np.isin(fresh.federation.sites, memo["sites"])
    run = fresh if kept.all() else fresh.among(kept)
    setup, stored = run.federation.setup, Scale(memo["centre"], memo["spread"])
    regulariser = replace(run.regulariser, lam=float(memo["lam"]))
    if memo["finished"]:
        models = memo["models"] @ encoding.conversion(setup.scale, stored).T
        models[:, 0] -= setup.target_centre
        certificate, gap = Certificate.open(models / setup.target_spread), _gap(memo["gap"])
        if gap is not None:
            certificate = replace(certificate, primal=1.0, dual=1 - gap)
        return Result(run.federation, regulariser, certificate, _history(memo))
    if "pace" not in memo or not np.array_equal(stored.spread, setup.scale.spread):
        # Another release began this run, and the sites' replies were to another problem.
        return run
    if regulariser.centred:
        regulariser = replace(regulariser, mean_ridge=memo["mean_ridge"])
    ledger = Ledger.of(len(memo["history_lam"]), *(memo[f"site_{name}"] for name in _REPLIES))
    choice = Choice(int(memo["trials_left"])) if memo["trials_left"] else None
    run = replace(run, ledger=ledger, choice=choice, history=_history(memo))
    return run.restart(regulariser, float(memo["pace"]))


def _history(memo: Memo) -> tuple[Round, ...]:
    return tuple(
        Round(
            index + 1,
            float(memo["history_lam"][index]),
            _gap(memo["history_gap"][index]),
            np.flatnonzero(asked),
            **{name: int(memo[f"history_{name}"][index]) for name in _COUNTS},
            passes=float(memo["history_passes"][index]),
        )
        for index, asked in enumerate(memo["history_asked"])
    )


def _gap(stored: np.ndarray) -> float | None:
    return None if np.isnan(stored) else float(stored)
