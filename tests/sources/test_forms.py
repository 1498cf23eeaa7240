"""Every ordinary form of a table gives the clean file's rows."""

import csv
import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fedmtl.drafting.draft import draft_study
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.tables.prediction import read_cases
from fedmtl_client.tables.training import read_rows
from tests.tables.clinic import HEADER, STUDY, as_text, one_feature, patients, read, save

ROWS, EXPECTED = patients()
CLEAN = as_text(ROWS)
LINES = CLEAN.splitlines(keepends=True)


def changed(name, change, blank=None, **dialect):
    at = HEADER.index(name)
    rows = [[*r[:at], blank if r[at] is None else change(r[at]), *r[at + 1 :]] for r in ROWS]
    return as_text(rows, **dialect)


def inserted(position, line):
    return "".join([*LINES[:position], line, *LINES[position:]])


def continental(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "clean": CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": as_text(ROWS, delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bars": as_text(ROWS, delimiter="|"),
    "all quoted": as_text(ROWS, quoting=csv.QUOTE_ALL),
    "space after separator": as_text(ROWS, delimiter="\t").replace("\t", "\t "),
    "title": "ill\nExported by: A, B\n\n" + CLEAN,
    "separator line": "sep=;\n" + as_text(ROWS, delimiter=";"),
    "units": inserted(1, ",years,€,,,,\n"),
    "blank line": inserted(20, "  \n"),
    "blank row": inserted(20, ",,,,,,\n"),
    "comment": inserted(3, "# checked\n"),
    "header again": inserted(20, LINES[0]),
    "totals and footnote": CLEAN + "Total,2000,9.5,,,,\n\nSource: the register\n",
    "reversed": as_text([row[::-1] for row in ROWS], HEADER[::-1]),
    "respelt header": as_text(ROWS, [f" {name.upper()} ".replace("É", "E") for name in HEADER]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "line breaks in a cell": changed("id", lambda text: f'{text}\n"a", b\n'),
    "stray quotes": CLEAN.replace("\nP", '\n5" P'),
    "decimal commas": changed("income", lambda x: str(x).replace(".", ","), delimiter=";"),
    "thousands points": changed("income", continental, delimiter=";"),
    "money": changed("income", lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})"),
    "missing words": changed("income", str, blank="N/A"),
    "missing code": changed("age", float, blank="-9.0"),
    "respelt levels": changed("région", lambda text: f" {text.upper()} ".replace("'", "’"), "?"),
    "truth values": changed("ill", lambda text: text == "yes"),
    "zeros and ones": changed("smoker", lambda text: float(text == "yes")),
    "day first": changed("seen", lambda day: f"{day:%d/%m/%Y}"),
    "month first": changed("seen", lambda day: f"{day:%m/%d/%y}"),
    "month names": changed("seen", lambda day: f"{day:%d-%b-%Y}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_file(tmp_path, any_length, form):
    path = save(tmp_path, FORMS[form], "a [*] 'table'.csv")
    assert_array_equal(read(path), EXPECTED)
    cases = np.vstack([chunk.values for chunk in read_cases(path, STUDY.encoding)])
    assert_array_equal(cases, EXPECTED[:, :-1])


@pytest.mark.parametrize("form", FORMS)
def test_draft_finds_the_same_types(tmp_path, form):
    study = draft_study([save(tmp_path, FORMS[form])], "ill", private=False).study
    types = [feature.type for feature in study.encoding.features]
    smoker = "number" if form == "zeros and ones" else "category"
    assert types == ["number", "number", "category", "date", smoker]
    assert study.target.binary


@pytest.mark.parametrize(
    ("form", "row", "reason"),
    [
        ("units", 2, "it holds units"),
        ("blank row", 21, "every cell is empty"),
        ("header again", 21, "it repeats the header"),
        ("totals and footnote", 42, "it sums up other rows"),
        ("totals and footnote", 44, "it holds a footnote"),
    ],
)
def test_skipped_rows_are_noted(tmp_path, any_length, form, row, reason):
    path = save(tmp_path, FORMS[form])
    assert f"{path}, row {row}: skipped, as {reason}." in read_rows(path, STUDY).notes


def test_a_column_of_numbers_keeps_its_spelling(tmp_path, any_length):
    levels = ["42", "042", "250.1", "250.10"]
    path = save(tmp_path, "x,y\n" + "".join(f"{level},1\n" for level in levels) * 60)
    assert (
        read(path, one_feature(type="category", levels=levels))[:, 0].tolist() == [0, 1, 2, 3] * 60
    )


@pytest.mark.parametrize("between", ["", "\n", ",\n", "7,NA\n"])
def test_a_late_fault_has_its_row_number(tmp_path, any_length, between):
    text = "x,y\n" + ("1.5,2\n" * 70 + between) * 3 + "1.5,2\n" * 50 + "1.2.3,2\n"
    with pytest.raises(TableError, match=f"row {text.count(chr(10))}, column 'x'"):
        read(save(tmp_path, text), one_feature())


def test_a_clean_file_has_no_notes(tmp_path):
    assert read_rows(save(tmp_path, "x,y\n1,2\n3,5\n"), one_feature()).notes == ()


def test_a_level_called_total_is_data(tmp_path):
    path = save(tmp_path, "kind,y\n" + "partial,1.5\ntotal,2\n" * 5 + "total,3\n")
    assert read_rows(path, draft_study([path], "y").study).count == 11


@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, "cp1252") for word in ("Genève", "España", "Tromsø", "5 €", "µg", "Größe")]
    + [("Москва", "cp1251")],
)
def test_a_few_words_are_enough_for_the_encoding(tmp_path, word, encoding):
    path = save(tmp_path, ("x,y\n" + f"{word},1.5\nother,2\n" * 9).encode(encoding))
    table = read_rows(path, one_feature(type="category", levels=[word, "other"]))
    assert table.count == 18 and "not UTF-8" in table.notes[0]


def test_first_accent_late_in_a_long_file(tmp_path):
    text = "age,income,region,seen,smoker,ill\n" + "50,1,Nord,,no,no\n" * 20_000 + "50,1,Süd,,no,no"
    for encoding in ("utf-8", "cp1252"):
        assert read(save(tmp_path, text.encode(encoding)))[-1, 2] == 1


def frames():
    plain = pd.DataFrame(ROWS, columns=HEADER)
    typed = plain.astype({"age": "Int64", "income": "Float64", "région": "category"}).assign(
        seen=pd.to_datetime(plain["seen"]),
        smoker=plain["smoker"].map({"yes": True, "no": False}).astype("boolean"),
        ill=plain["ill"] == "yes",
    )
    polars = pl.DataFrame(ROWS, schema=HEADER, orient="row")
    return {
        "pandas": plain,
        "pandas typed": typed.set_index(plain.index[::-1]),
        "pandas zoned": typed.assign(seen=typed["seen"].dt.tz_localize("Asia/Tokyo")),
        "pandas arrow": plain.convert_dtypes(dtype_backend="pyarrow"),
        "polars": polars,
        "polars typed": polars.with_columns(
            pl.col("région").cast(pl.Categorical),
            pl.col("income").cast(pl.Decimal(12, 2)),
            pl.col("seen").cast(pl.Datetime),
            pl.col("smoker", "ill") == "yes",
        ),
        "lists": dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True)),
        "arrays": {name: plain[name].to_numpy() for name in HEADER}
        | {"age": np.ma.masked_invalid(EXPECTED[:, 0])},
    }


@pytest.mark.parametrize("kind", frames())
def test_frame(tmp_path, kind):
    frame = frames()[kind]
    assert_array_equal(read(frame), EXPECTED)
    clean = read_rows(save(tmp_path, CLEAN), STUDY)
    assert read_rows(frame, STUDY).fingerprint == clean.fingerprint
    drafted = draft_study([frame], "ill", private=False).study.encoding.features
    assert [f.type for f in drafted] == ["number", "number", "category", "date", "category"]


def test_parquet_whatever_its_name(tmp_path):
    path = tmp_path / "[a]*.data"
    with path.open("wb") as file:
        frames()["pandas typed"].to_parquet(file)
    assert_array_equal(read(path), EXPECTED)


def test_a_small_file_needs_no_data_frame_library(tmp_path):
    program = (
        "import sys; from fedmtl.drafting.draft import draft_study;"
        "from fedmtl_client.tables.training import read_rows;"
        "read_rows(sys.argv[1], draft_study(sys.argv[1:], 'ill').study);"
        "sys.exit(' '.join({'pandas', 'polars', 'pyarrow', 'scipy'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", program, save(tmp_path, CLEAN)], check=True)
