"""Reading each kind of input into a site's spool: python -m benchmarks.sources [SCALE]

Each figure is from a process of its own, timed once its libraries are imported. The memory is the
whole process's peak. SCALE multiplies the numbers of rows.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyreadstat

from benchmarks.harness.figures import Row, duration, print_table
from fedmtl.demo.run import free_port

FEATURES = 20
TIMED = """
import json, re, sys, time, polars
from fedmtl_client.tables.training import read_rows
from fedmtl_common.study.study import Study
path, features = sys.argv[1], [{{"name": f"x{{at}}"}} for at in range(int(sys.argv[2]))]
study = Study.parse({{"target": {{"name": "y"}}, "features": features}}, "the benchmark")
{setup}
began = time.perf_counter(), time.process_time()
{work}
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([time.perf_counter() - began[0], time.process_time() - began[1], int(peak)]))
"""
READ = "rows = read_rows(path, study)"


def measure(name: str, path: Path, work: str = READ, setup: str = "", width: int = FEATURES) -> Row:
    program = TIMED.format(setup=setup, work=work)
    output = subprocess.check_output([sys.executable, "-c", program, path, str(width)])
    wall, processor, kibibytes = json.loads(output)
    return name, duration(wall), duration(processor), f"{kibibytes * 1024 / 1e6:,.0f} MB"


def table(rows: int) -> pl.DataFrame:
    numbers = np.random.default_rng(0).normal(size=(FEATURES + 1, rows)).round(4)
    numbers[1, ::10] = np.nan
    names = [*(f"x{at}" for at in range(FEATURES)), "y"]
    return pl.DataFrame(dict(zip(names, numbers, strict=True))).fill_nan(None)


def files(folder: Path, scale: float) -> Iterator[Row]:
    path = folder / "table"
    long = table(int(4_000_000 * scale))
    size = f"{long.height:,} × {FEATURES}"
    long.write_csv(path)
    yield measure(f"CSV, {size}", path)
    yield measure("the same by Polars alone", path, "polars.read_csv(path)")
    yield measure("one pass over its spool", path, "for batch in rows: pass", setup=READ)
    long.write_parquet(path)
    yield measure(f"Parquet, {size}", path)
    long.write_ipc(path, compression="zstd")
    yield measure(f"Arrow, {size}", path)
    middling = long.head(long.height // 10)
    pyreadstat.write_sav(middling, path, row_compress=True)
    yield measure(f"SPSS, {middling.height:,} × {FEATURES}", path)
    short = long.head(long.height // 100)
    book = openpyxl.Workbook()
    for row in (short.columns, *short.iter_rows()):
        book.active.append(row)
    book.save(path)
    yield measure(f"Excel, {short.height:,} × {FEATURES}", path)
    book.active.delete_rows(21, short.height)
    book.create_sheet()["A1"], book.worksheets[1]["XFD5000"] = "notes", " "
    book.save(path)
    yield measure("Excel, 19 rows and a stray cell at XFD5000", path)


@contextmanager
def postgresql(folder: Path) -> Iterator[str]:
    """The URL of a server on loopback."""
    programs = max(Path("/usr/lib").glob("postgresql/*/bin"))
    port, user = free_port(), "postgres" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def run(program: str, *arguments: str) -> None:
        command = [programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "-Usite", "-Atrust", "--no-sync")
    run("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
    try:
        yield f"postgresql://site@127.0.0.1:{port}/postgres"
    finally:
        run("pg_ctl", "stop", "-m", "immediate")


def figures(scale: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, rows, width = Path(name), int(10_000_000 * scale), 10
        yield from files(folder, scale)
        columns = "".join(f"n % {101 + at} / 8.0::float x{at}, " for at in range(width))
        query = f"select {columns} nullif(n % 997, 0)::numeric y from generate_series(1, {rows}) n"
        with postgresql(folder) as url:
            (folder / "site.toml").write_text(f'url = "{url}"\nquery = "{query}"')
            yield measure(f"PostgreSQL, {rows:,} × {width}", folder / "site.toml", width=width)


if __name__ == "__main__":
    scale = float(sys.argv[1]) if sys.argv[1:] else 1
    print_table(("input", "time", "processor time", "memory"), figures(scale))
