"""A small study and its table, in the forms that the tests share."""

import csv
import datetime
import io

import numpy as np

from fedmtl_client.decoding.aliases import Aliases
from fedmtl_client.tables.rows import gather
from fedmtl_client.tables.training import read_rows
from fedmtl_common.study.study import Study

COUNT = 120
HEADER = ["id", "age", "income", "région", "seen", "smoker", "ill"]
HEART = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num"
REGIONS = ["Nord", "Süd", "King's, Lynn"]
STUDY = Study.parse(
    {
        "target": {"name": "ill", "type": "binary", "positive": ["yes"], "negative": ["no"]},
        "features": [
            {"name": "age", "range": [0, 120], "missing": ["-9"]},
            {"name": "income"},
            {"name": "région", "type": "category", "levels": REGIONS},
            {"name": "seen", "type": "date"},
            {"name": "smoker", "type": "category", "levels": ["no", "yes"]},
        ],
    },
    "the test",
)


def patients(count=40, seed=0):
    """Rows of Python values, and the matrix (features, then target) that they must be read as."""
    random = np.random.default_rng(seed)
    matrix = np.column_stack(
        [
            random.integers(18, 90, count),
            random.integers(-200_000, 9_000_000, count) / 100,
            random.integers(0, 3, count),
            random.integers(19_000, 20_000, count),
            random.integers(0, 2, (count, 2)),
        ]
    )
    matrix[:, :5][random.random((count, 5)) < 0.08] = np.nan
    forms = [
        int,
        float,
        lambda code: REGIONS[int(code)],
        lambda days: datetime.date(1970, 1, 1) + datetime.timedelta(days),
        *[lambda truth: "yes" if truth else "no"] * 2,
    ]
    rows = [
        [f"P{number}", *(None if np.isnan(x) else f(x) for f, x in zip(forms, row, strict=True))]
        for number, row in enumerate(matrix)
    ]
    return rows, matrix


def cycle(*values, count=COUNT):
    return [values[number % len(values)] for number in range(count)]


def as_text(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def save(folder, text, name="table.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def saved(folder, columns, **dialect):
    return save(folder, as_text(zip(*columns.values(), strict=True), list(columns), **dialect))


def read(source, study=STUDY, **aliases):
    batch = gather(read_rows(source, study, aliases=Aliases(**aliases)))
    return np.column_stack([batch.values, batch.target])


def one_feature(**settings):
    return Study.parse({"target": {"name": "y"}, "features": [{"name": "x", **settings}]}, "test")


def column(folder, cells, study=None, delimiter=",", **aliases):
    """What a file's column `x` is read as."""
    text = as_text([[cell, 1] for cell in cells], ["x", "y"], delimiter=delimiter)
    return read(save(folder, text), study or one_feature(), **aliases)[:, 0]
