"""The default fusion in one process beside lme4's random slopes: python -m benchmarks.lme4

Both clocks run from rows in memory to a model for every site. fedmtl's covers each site's shared
view and summary, the coordinator's fit, and each site's own final fit. The error on the test rows
shows that both did the job: log loss, or squared error over the target's variance.
"""

import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.harness.figures import Row, duration, faster, print_table
from benchmarks.harness.studies import datasets, read_columns
from benchmarks.peers import UnavailableError
from benchmarks.peers.lme4 import fit_slopes, glmer_seconds
from fedmtl.drafting.draft import draft_study
from fedmtl.simulation.local import run_study
from fedmtl.simulation.scores import row_errors
from fedmtl_client.model.model import Model
from fedmtl_client.tables.rows import Batch
from fedmtl_client.tables.training import read_sites
from fedmtl_common.arrays import Array

GOALS = {"school": 100, "landmine": 50}
REPEATS = 5


def fuse(train: Path, method: str = "fusion") -> tuple[float, Model]:
    study = draft_study([train], "target", site_column="site", method=method, private=False).study
    times = []
    for _ in range(REPEATS):
        rows = read_sites(train, study, "site").rows
        began = time.perf_counter()
        run = run_study(study, rows)
        times.append(time.perf_counter() - began)
    return median(times), run.model("site")


def compare(folder: Path, times: int) -> Row:
    seconds, model = fuse(folder / "train.csv")
    target = read_columns(folder / "test.csv")[1]["target"]
    binary = model.study.target.binary

    def error(predictor: Array) -> str:
        mean = row_errors(model.family, Batch(predictor, target), predictor).mean()
        return f"{mean if binary else mean / target.var():.4f}"

    predicted = model.predict(folder / "test.csv")
    ours = duration(seconds), error(np.log(predicted / (1 - predicted)) if binary else predicted)
    try:
        slopes = fit_slopes(folder)
    except UnavailableError as reason:
        return folder.name, *ours, reason, "", "", ""
    theirs = f"{duration(slopes.seconds)} (version {slopes.version})", error(slopes.predictor)
    return folder.name, *ours, *theirs, *faster(seconds, slopes.seconds, times)


def compare_sealed(table: Path) -> Row:
    seconds, _ = fuse(table, "fusion-sealed")
    try:
        theirs = glmer_seconds(table)
    except UnavailableError as reason:
        return table.stem, duration(seconds), reason, "", ""
    return table.stem, duration(seconds), duration(theirs), *faster(seconds, theirs, 50)


def main() -> None:
    folder, ours = datasets(), f"fedmtl, median of {REPEATS}"
    header = "table", ours, "its error", "lme4", "its error", "fedmtl is", "goal"
    print_table(header, (compare(folder / name, times) for name, times in GOALS.items()))
    print()
    header = "table", "sealed fusion", "`glmer`", "fedmtl is", "goal"
    print_table(header, [compare_sealed(folder / "effects/covid.csv")])


if __name__ == "__main__":
    main()
