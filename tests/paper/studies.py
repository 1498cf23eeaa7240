"""Small generated studies, and Algorithm 1 written out line by line to compare with."""

import numpy as np

from fedmtl_client.tables.rows import Batch
from fedmtl_common.study.study import Study
from tests.studies import BINARY


def algorithm_1(estimates, variances, iterations, threshold=0.0):
    for _ in range(iterations):
        similarity = estimates @ estimates.T
        weights = similarity @ np.linalg.inv(similarity + np.diag(variances))
        weights[np.abs(weights) < threshold] = 0
        estimates = weights @ estimates
    return estimates


def make_study(features=3, binary=False, weight=None, **options):
    classes = BINARY if binary else {}
    content = {
        "target": {"name": "y", **classes},
        "features": [{"name": f"x{index}"} for index in range(features)],
        "weight": weight,
        "method": {"name": "fusion-paper", **options},
    }
    return Study.parse(content, "the test's study")


def make_tables(seed=0, sites=6, rows=60, slopes=(1.0, -2.0, 0.5)):
    random = np.random.default_rng(seed)
    tables = {}
    for site in range(sites):
        values = random.normal(random.normal(0, 0.3, len(slopes)), 1, (rows, len(slopes)))
        target = 1 + values @ random.normal(slopes, 0.1) + random.normal(0, 1, rows)
        tables[f"site {site}"] = Batch(values, target)
    return tables


def with_intercept(values):
    return np.column_stack([np.ones(len(values)), values])
