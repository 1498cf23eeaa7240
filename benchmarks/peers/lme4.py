"""R's lme4, which fits random slopes to all the sites' rows at once."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.harness.processes import PATIENCE_SECONDS, RunError
from benchmarks.peers import PROGRAMS, UnavailableError
from fedmtl_common.arrays import Array


@dataclass(frozen=True)
class Slopes:
    version: str
    seconds: float
    """For the fit alone: starting R and reading the table are left out."""
    predictor: Array
    """The linear predictor of each test row."""


def fit_slopes(folder: Path) -> Slopes:
    """`folder` holds train.csv and test.csv."""
    version, seconds, *predictor = _run("slopes.R", folder).split()
    return Slopes(version, float(seconds), np.array(predictor, dtype=float))


def glmer_seconds(table: Path) -> float:
    return float(_run("effects.R", table))


def _run(program: str, path: Path) -> str:
    if not shutil.which("Rscript") or _rscript("-e", "library(lme4)").returncode:
        raise UnavailableError("R with lme4 is not installed (on Debian, r-cran-lme4)")
    run = _rscript(PROGRAMS / program, path)
    if run.returncode:
        raise RunError(f"lme4 failed:\n{run.stderr}")
    return run.stdout


def _rscript(*words: str | Path) -> subprocess.CompletedProcess[str]:
    command = ["Rscript", "--vanilla", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
