"""The Adult census files (Kohavi and Becker, UCI Machine Learning Repository): fetched and read."""

import hashlib
import logging
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from numpy.typing import NDArray

from fedmtl_common.errors import FedmtlError

SOURCE = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult"
SHA256 = {
    "adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    "adult.test": "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
}
COLUMNS = (
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation",
    "relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week",
    "native-country", "income",
)  # fmt: skip
NUMBERS = ("age", "education-num", "capital-gain", "capital-loss", "hours-per-week")

Table = dict[str, NDArray[np.str_]]


def locate(data: Path) -> Path:
    """The folder that holds both files: `data`, or one at most two levels below it."""
    for pattern in "adult.data", "*/adult.data", "*/*/adult.data":
        for path in sorted(data.glob(pattern)):
            if path.with_name("adult.test").is_file():
                return path.parent
    raise FedmtlError(
        f"{data} does not hold adult.data and adult.test; give their folder with --data, "
        "or leave --data out to download them"
    )


def download(folder: Path) -> Path:
    """Fetch into `folder` whichever of the files is not already there and intact."""
    fix = f"get adult.data and adult.test from {SOURCE} and give their folder with --data"
    for name, expected in SHA256.items():
        path = folder / name
        if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == expected:
            continue
        logging.getLogger("fedmtl").info("Downloading %s/%s", SOURCE, name)
        try:
            with urlopen(f"{SOURCE}/{name}", timeout=30) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            raise FedmtlError(f"could not download {name} ({error}); {fix}") from None
        if hashlib.sha256(content).hexdigest() != expected:
            raise FedmtlError(f"the downloaded {name} has the wrong SHA-256 checksum; {fix}")
        path.write_bytes(content)
    return folder


def read(path: Path) -> Table:
    """The columns as text, without the rows that have a missing value, as in the paper."""
    lines = path.read_text(encoding="latin-1").splitlines()
    # The test file opens with a comment, and ends each row with a full stop.
    rows = [
        [cell.strip() for cell in line.strip().removesuffix(".").split(",")]
        for line in lines
        if line.strip() and not line.startswith("|") and "?" not in line
    ]
    if rows and all(len(row) == len(COLUMNS) for row in rows):
        table = dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
        if all(np.strings.isdecimal(table[name]).all() for name in NUMBERS):
            return table
    raise FedmtlError(
        f"{path} is not the file as published ({len(COLUMNS)} columns, no header); "
        f"get it from {SOURCE}"
    )
