"""Reading and writing tables: time beside the reader alone, and the memory that it takes.

Each figure comes from a process of its own. Usage: python -m benchmarks.tables [ROWS]
"""

import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from fedmtl_client.tables import draft_study, read_cases, read_rows, read_sites, write_csv
from fedmtl_common.study import Study

PIECE = 100_000
NUMBERS = [f"x{number}" for number in range(16)]
LEVELS = ["north", "south", "east", "west"]
STUDY = Study.parse(
    {
        "target": {"name": "y"},
        "features": [
            *({"name": name} for name in NUMBERS),
            *({"name": name, "type": "category", "levels": LEVELS} for name in ("a", "b")),
        ],
    },
    "the benchmark",
)


def generate(path: Path, rows: int) -> None:
    """20 columns: a site of 1,000, a target, 16 numbers (one with gaps) and 2 categories."""
    random = np.random.default_rng(0)
    piece = {name: random.normal(50, 10, PIECE).round(3) for name in ["y", *NUMBERS]}
    piece["x0"][random.random(PIECE) < 0.1] = np.nan
    piece |= {name: random.choice(LEVELS, PIECE) for name in ("a", "b")}
    piece["site"] = random.choice([f"site {number}" for number in range(1_000)], PIECE)
    text = io.BytesIO()
    write_csv([piece], text)
    header, body = text.getvalue().split(b"\n", 1)
    with path.open("wb") as file:
        file.writelines([header + b"\n", *[body] * (rows // PIECE)])


def reader_alone(path: Path) -> None:
    import polars as pl

    for _ in pl.scan_csv(path).collect_batches():
        pass


def site_reads(path: Path) -> None:
    table = read_rows(path, STUDY)
    for _ in range(5):
        for _batch in table:
            pass


def sites_read(path: Path) -> None:
    for rows in read_sites(path, STUDY, "site").rows.values():
        for _batch in rows:
            pass


def predict_reads_and_writes(path: Path) -> None:
    chunks = read_cases(path, STUDY.encoding, site_column="site")
    with Path(os.devnull).open("wb") as out:
        write_csv(({"prediction": chunk.values[:, -1] / 7} for chunk in chunks), out)


def draft(path: Path) -> None:
    draft_study([path], "target", site_column="site", private=False)


def _timed(job: Callable[[Path], None], path: Path) -> tuple[float, float]:
    start = time.process_time()
    job(path)
    seconds = time.process_time() - start
    status = Path("/proc/self/status").read_text()
    return seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(job: Callable[[Path], None], path: Path) -> tuple[float, float]:
    """The processor seconds, over all threads, and peak MiB of a job in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_timed, job, path).result()


def main(rows: int) -> None:
    print("| job | CPU seconds | reader alone, one pass | MiB | target |\n|---|---|---|---|---|")

    def show(name: str, job: Callable[[Path], None], path: Path, alone: str, target: str) -> None:
        seconds, memory = measure(job, path)
        print(f"| {name} | {seconds:.2f} | {alone} | {memory:.0f} | {target} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        generate(path, rows)
        alone = f"{measure(reader_alone, path)[0]:.2f}"
        target = "2 times the reader for each pass; 500 MB"
        show(f"{rows:,} rows × 20 columns, checked, then 5 passes", site_reads, path, alone, target)
        generate(path, 1_000_000)
        alone = f"{measure(reader_alone, path)[0]:.2f}"
        name = "`predict`'s reading and writing, 1,000,000 rows"
        show(name, predict_reads_and_writes, path, alone, "2 times the reader")
        show("1,000,000 rows split into 1,000 sites", sites_read, path, alone, "")
    if datasets := os.environ.get("FEDMTL_DATASETS"):
        show("a draft of school", draft, Path(datasets) / "school" / "train.csv", "", "0.15 s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
