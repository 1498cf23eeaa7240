"""A small generated study, as rows in memory and as files."""

import csv

import numpy as np

from fedmtl_client.tables.rows import Batch
from fedmtl_common.study.study import Study

BINARY = {"type": "binary", "positive": ["1"], "negative": ["0"]}
LEVELS = ("a", "b", "c")
SITES = ("east", "north", "south", "west")


def small_study(method="fusion", *, binary=False, schedule=None, **options):
    target = {"name": "y"}
    if binary:
        target |= BINARY
    content = {
        "target": target,
        "features": [
            {"name": "age"},
            {"name": "dose"},
            {"name": "ward", "type": "category", "levels": LEVELS},
        ],
        "method": {"name": method, **options},
        "schedule": schedule or {},
    }
    return Study.parse(content, "the test")


def small_batch(seed, rows=60, *, binary=False):
    random = np.random.default_rng(seed)
    age, dose = random.uniform(30, 70, rows), random.uniform(0, 4, rows)
    ward = random.permutation(rows) % 3
    effects = random.normal([0.5, 0.05, -0.6, 0.7], [0.3, 0.01, 0.15, 0.2])
    predictor = effects @ [np.ones(rows), age - 50, dose - 2, ward == 1]
    noise = random.logistic(size=rows) if binary else random.normal(size=rows)
    target = predictor + noise > 0 if binary else predictor + noise
    return Batch(np.column_stack([age, dose, ward]), target.astype(float))


def small_rows(rows=60, *, binary=False, sites=SITES):
    return {site: [small_batch(seed, rows, binary=binary)] for seed, site in enumerate(sites)}


def write_table(path, rows_by_site):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["site", "age", "dose", "ward", "y"])
        for site, (batch,) in rows_by_site.items():
            for (age, dose, ward), y in zip(batch.values, batch.target, strict=True):
                writer.writerow([site, age, dose, LEVELS[int(ward)], f"{y:.17g}"])
    return path
