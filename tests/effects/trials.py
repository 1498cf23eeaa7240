"""Small studies of a treatment `a` beside a number `b`, for every family."""

import numpy as np

from fedmtl.simulation.local import run_study
from fedmtl_client.tables.rows import Batch
from fedmtl_common.study.study import Study
from tests.studies import BINARY

TARGETS = {
    "number": {},
    "binary": BINARY,
    "count": {"type": "count", "exposure": "years"},
    "survival": {"type": "survival", "event": {"name": "died", **BINARY}},
}


def study_of(outcome, features="ab", **more):
    target = {"name": "y", **TARGETS[outcome]}
    return Study(target=target, features=[{"name": name} for name in features], **more)


def site_rows(outcome, random, rows, effect, *, level=0.0, treated=0.5, columns=2):
    values = random.normal(size=(rows, columns))
    values[:, 0] = random.permutation(rows) < treated * rows
    predictor, years = level + values[:, :2] @ [effect, 0.3], random.uniform(0.5, 1.5, (rows, 1))
    if outcome == "number":
        return Batch(values, predictor + random.normal(size=rows))
    if outcome == "binary":
        return Batch(values, 1.0 * (predictor + random.logistic(size=rows) > 0))
    if outcome == "count":
        return Batch(values, 1.0 * random.poisson(np.exp(predictor) * years[:, 0]), extra=years)
    times = random.exponential(np.exp(-predictor))[:, None]
    return Batch(values, 1.0 * (times < years)[:, 0], extra=np.minimum(times, years))


def findings_of(study, batches, policy=None):
    rows = {f"s{place:03}": [batch] for place, batch in enumerate(batches)}
    return run_study(study, rows, policy).result.findings


def treatment(findings):
    """Its shared effect and standard error, for one unit."""
    effects, unit = findings.effects, findings.scale.spread[1]
    return effects.estimate[1] / unit, np.sqrt(effects.covariance[1, 1]) / unit
