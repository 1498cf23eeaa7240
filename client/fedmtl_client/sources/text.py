"""A file's bytes as text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO, cast

from fedmtl_client.decoding.aliases import in_aliases
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.sources.sheet import OpenFile

_SAMPLE_BYTES = 1 << 16
MAX_LINE_CHARACTERS = 1 << 24
_GZIP = b"\x1f\x8b"
_WESTERN = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"


def open_text(opened: OpenFile) -> tuple[TextIO, str | None]:
    """The text, and its encoding if that is a guess."""
    enter = opened.cleanup.enter_context
    enter(_unpacking(opened.name))
    text = enter(_as_text(opened.name, opened.file, opened.aliases.encoding))
    if opened.aliases.encoding or text.encoding.lower().startswith(("utf", "ascii")):
        return text, None
    enter(_naming_encoding(text.encoding))
    return text, text.encoding


def _as_text(name: str, file: BinaryIO, encoding: str | None) -> TextIO:
    packed = file.read(len(_GZIP)) == _GZIP
    file.seek(0)
    file = cast(BinaryIO, gzip.GzipFile(fileobj=file)) if packed else file
    if not (encoding := encoding or _detected(file)):
        raise TableError(f"{name} is not a table. Save it as CSV, Parquet or an Excel workbook.")
    try:
        return io.TextIOWrapper(file, encoding)
    except LookupError:
        raise TableError(
            f'{name}: there is no encoding {encoding!r}; try "utf-8" or "windows-1252".'
        ) from None


def _detected(file: BinaryIO) -> str | None:
    import chardet

    pieces = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
    # ASCII is no evidence, and chardet would load 27 MB of models only to name its language.
    sample = next((piece for piece in pieces if b"\0" in piece or not piece.isascii()), b"")
    file.seek(0)
    # Other scripts come in runs. Lone accents are too little to tell one code page from another.
    candidates = None if re.search(rb"[\x80-\xff]{3}", sample) else _WESTERN
    return chardet.detect(sample, include_encodings=candidates)["encoding"]


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TableError(f"{name} is a damaged archive ({error}). Copy it again.") from None


@contextmanager
def _naming_encoding(encoding: str) -> Iterator[None]:
    """A wrong guess at a file's encoding shows up as names and levels that do not match."""
    try:
        yield
    except TableError as error:
        raise TableError(f"{error}\n{encoding_hint(encoding)}", error.note) from None


def encoding_hint(encoding: str) -> str:
    fix = in_aliases('the right one, such as encoding = "windows-1250",')
    return f"The file was read as {encoding}. If its letters look wrong, {fix}."


def read_lines(name: str, text: TextIO, size: int) -> str:
    try:
        start, rest = text.read(size), text.readline(MAX_LINE_CHARACTERS)
    except UnicodeError:
        fix = in_aliases('its encoding, such as encoding = "windows-1252",')
        raise TableError(
            f"{name} is not all in the encoding {text.encoding}. Save it as UTF-8, or {fix}."
        ) from None
    if len(rest) == MAX_LINE_CHARACTERS:
        raise TableError(f"{name} has a line longer than {MAX_LINE_CHARACTERS:,} characters.")
    # Files that were joined end to end each bring their own byte-order mark.
    return (start + rest).replace("\ufeff", "")
