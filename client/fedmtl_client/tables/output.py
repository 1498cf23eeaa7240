"""Writing CSV that a program reads back exactly and a spreadsheet opens safely."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from numpy.typing import NDArray

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_csv(chunks: Iterable[Mapping[str, NDArray[Any]]], out: BinaryIO) -> None:
    """The first chunk's names are the header. NaN is written as an empty cell."""
    import polars as pl

    for number, chunk in enumerate(chunks):
        frame = pl.DataFrame(
            {
                _as_text(name): column.tolist() if column.dtype.kind in "OU" else column
                for name, column in chunk.items()
            },
            nan_to_null=True,
            strict=False,
        )
        text = pl.col(pl.String)
        formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        frame = frame.with_columns(pl.when(formula).then("'" + text).otherwise(text).name.keep())
        # Written by Python, a closed pipe is the usual BrokenPipeError.
        out.write(frame.write_csv(include_header=number == 0).encode())


def _as_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    return f"'{text}" if re.search(_FORMULA, text) and not re.search(_NUMBER, text) else text
