"""A table that cannot be used gives one message with the cause and the fix."""

import gzip

import numpy as np
import pytest

from fedmtl.drafting.draft import draft_study
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.tables.prediction import read_cases
from fedmtl_client.tables.training import read_rows
from fedmtl_common.errors import FedmtlError
from tests.studies import small_study
from tests.tables.clinic import HEADER, STUDY, as_text, patients, read, save


def refusal(source, **aliases):
    with pytest.raises(TableError) as caught:
        read(source, **aliases)
    return caught.value


def test_every_fault_is_placed_and_the_note_holds_no_cell(tmp_path, any_length):
    rows, _ = patients()
    rows[2][0] = "two\nlines"
    rows[30][1], rows[33][3], rows[35][6] = 431, "Atlantis", "perhaps"
    header = [name.replace("income", "incomes") for name in HEADER]
    path = save(tmp_path, "Title\n" + as_text(rows, header))
    error = refusal(path)
    for part in (
        f"{path}, row 34, column 'age': '431' is outside the valid range, 0 to 120",
        "row 37, column 'région': 'Atlantis'",
        "row 39, column 'ill': 'perhaps'",
        '"incomes" = "income" under [columns]',
    ):
        assert part in str(error)
    assert all(name in error.note for name in ("age", "région", "ill", "income"))
    assert not any(part in error.note for part in ("431", "Atlantis", "perhaps", "row ", str(path)))


def test_aliases_rename_and_excuse_columns(tmp_path):
    rows, expected = patients()
    path = save(tmp_path, as_text(rows, ["id", "Alter", "wage", *HEADER[3:]]))
    expected[:, 1] = np.nan
    np.testing.assert_array_equal(read(path, columns={"alter": "age"}, absent=["income"]), expected)
    assert "'agee'" in str(refusal(path, missing={"agee": ["0"]}))


@pytest.mark.parametrize(
    ("aliases", "cause"),
    [({"absent": "ill"}, "only a feature can be"), ({"columns": {"id": "agee"}}, "'agee'")],
)
def test_a_mistake_in_the_aliases_is_no_matter_for_the_lead(tmp_path, aliases, cause):
    error = refusal(save(tmp_path, as_text(patients()[0])), **aliases)
    assert cause in str(error) and error.note is None


@pytest.mark.parametrize("person", ["Age", "ill", "w"])
def test_the_person_column_is_never_part_of_the_model(person):
    with pytest.raises(TableError, match="both the policy's person column"):
        read_rows({}, STUDY.model_copy(update={"weight": "w"}), person=person)


@pytest.mark.parametrize(
    ("binary", "words"), [(True, "only one of its two"), (False, "the same value")]
)
def test_a_target_that_never_varies_is_noted(tmp_path, any_length, binary, words):
    text = "age,dose,ward,y\n" + "50,2,a,1\n" * 99
    for last, noted in (("1", True), ("0", False)):
        table = read_rows(save(tmp_path, f"{text}50,2,a,{last}\n"), small_study(binary=binary))
        assert any(words in note for note in table.notes) == noted


CLEAN = as_text(patients()[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (CLEAN.partition("\n")[0], "no row with a value of 'ill'"),
        (CLEAN.partition("\n")[2], "no header"),
        (CLEAN.replace("id,", "Age,", 1).replace(",age", ",AGE", 1), "columns 1 and 2"),
        (CLEAN.replace("P30,", "P,30,"), "row 32: it has 8 cells"),
        (CLEAN.replace("P39,", '"P39,'), "row 41: a double quote"),
        (CLEAN.replace("P20,", '"P20,').replace("P22,", '"P22,'), "row 22: a double quote"),
        (CLEAN.replace("P0", "x" * 200_000), "limit of 131,072"),
        ("age," * 20_001, "more than 20,000 columns"),
        (b"PK\x03\x04 not a workbook", "as a workbook"),
        (b"PAR1\x15 cut short", "damaged Parquet"),
        (gzip.compress(CLEAN.encode())[:-40], "damaged archive"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
    ],
    ids=lambda value: value if len(value) < 35 else "table",
)
def test_unusable_files(tmp_path, any_length, content, cause):
    assert cause in str(refusal(save(tmp_path, content)))


def test_paths_that_are_not_files(tmp_path):
    assert "cannot be read" in str(refusal(tmp_path / "absent.csv"))
    assert "cannot be read" in str(refusal(tmp_path))


def test_a_wrong_stated_encoding(tmp_path):
    assert "not all in" in str(refusal(save(tmp_path, CLEAN.encode("cp1252")), encoding="utf-8"))


def test_a_short_row_is_kept_and_noted(tmp_path, any_length):
    path = save(tmp_path, CLEAN + "P98,50,1\nP99,50,1,Nord,,no,no\n")
    cases = read_cases(path, STUDY.encoding)
    assert sum(len(chunk.values) for chunk in cases) == 42
    assert "row 42: it has too few cells" in cases.notes[0]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_damage_never_crashes(tmp_path, any_length, seed):
    random = np.random.default_rng(seed)
    read_whole = 0
    for _ in range(25):
        content = bytearray(CLEAN.encode())
        for at in random.integers(len(content) - 9, size=random.integers(1, 4)):
            content[at : at + random.integers(4)] = random.choice(
                list(b'",;\n\r\0 -.e9\xff'), 1
            ).tolist()
        path = save(tmp_path, bytes(content))
        try:
            read_whole += read_rows(path, draft_study([path], "ill").study).count > 30
        except FedmtlError as error:
            assert len(str(error)) < 4_000
    assert read_whole
