"""Tables, sites and cases, once their values are matched."""

import csv
import hashlib
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fedmtl_client.decoding.faults import TableError
from fedmtl_client.tables import spool as store
from fedmtl_client.tables.edges import read_edges
from fedmtl_client.tables.output import write_csv
from fedmtl_client.tables.prediction import read_cases
from fedmtl_client.tables.rows import gather
from fedmtl_client.tables.training import read_rows, read_sites
from fedmtl_common.terms.level import UNDECLARED
from tests.tables.clinic import HEADER, STUDY, as_text, one_feature, patients, read, save

PLAIN = one_feature()


@pytest.fixture
def spilling(monkeypatch):
    monkeypatch.setattr(store, "_BYTES_IN_MEMORY", 1_000)
    monkeypatch.setattr(store, "_BATCH_CELLS", 1)
    monkeypatch.setattr(store, "_FEWEST_BATCH_ROWS", 7)


def test_a_large_table_is_parsed_once_and_read_in_batches(tmp_path, any_length, spilling):
    rows, expected = patients(100)
    path = save(tmp_path, as_text(rows))
    table = read_rows(path, STUDY)
    path.unlink()
    pairs = list(zip(table, table, strict=True))
    assert [len(batch) for batch, _ in pairs] == [7] * 14 + [2]
    for batches in zip(*pairs, strict=True):
        assert_array_equal(gather(batches).values, expected[:, :-1])


def test_sites_keep_their_rows_in_order(tmp_path, any_length, spilling):
    rows, expected = patients(100)
    spellings = ["3", "3", "3.0", "St Mary", "St Mary", " st  mary.", "NA"]
    names = [spellings[number % 7] for number in range(100)]
    text = as_text([[name, *row] for name, row in zip(names, rows, strict=True)], ["site", *HEADER])
    sites = read_sites(save(tmp_path, text), STUDY, "site")
    assert list(sites.rows) == ["3", "NA", "St Mary"]
    assert_array_equal(gather(sites.rows["3"]).values, expected[np.arange(100) % 7 < 3, :-1])
    assert "'3.0'" in sites.notes[-1]


def test_a_row_needs_its_site():
    with pytest.raises(TableError, match="row 2, column 'site'"):
        read_sites({"site": ["a", None], "x": [1, 2], "y": [1, 2]}, PLAIN, "site")


def test_the_fingerprint_follows_the_content():
    tables = [{"x": [0.0, x], "y": [1, 2]} for x in (2, "2.0", 2.000001)]
    same, respelt, changed = (read_rows(table, PLAIN).fingerprint for table in tables)
    assert same == respelt != changed


def test_rows_without_a_target_are_counted_and_not_checked():
    table = read_rows({"x": [1, "junk", None], "y": [1, None, 3]}, PLAIN)
    assert table.count == 2
    assert "Left out 1 row " in table.notes[0]


def test_weights_and_people():
    study = PLAIN.model_copy(update={"weight": "w"})
    table = {"x": [1, 2, 3], "y": [1, 2, 3], "w": [1, 0.5, 2], "who": ["a7", "b", "A7 "]}
    batch = gather(read_rows(table, study, person="who"))
    assert_array_equal(batch.weight, table["w"])
    assert batch.person[0] == batch.person[2] != batch.person[1]
    for bad in ({"w": [1, 0, 1]}, {"w": [1, None, 1]}, {"who": ["a", "", "b"]}):
        with pytest.raises(TableError, match="row 2"):
            read_rows(table | bad, study, person="who")


def test_suspicious_columns_are_noted():
    random = np.random.default_rng(0)
    measured = random.normal(240, 40, 200).round()

    outcome = random.normal(size=200)

    def notes(x, y=outcome):
        return " ".join(read_rows({"x": x, "y": y}, PLAIN).notes)

    assert not notes(measured) + notes(random.poisson(3, 200))
    assert "'x' is '0' in 20 rows" in notes(np.r_[measured[20:], [0] * 20])
    assert "'x' is '-999' in 1 row" in notes(np.r_[measured[1:], -999])
    assert "Always 0" in notes(measured * 0)
    assert "missing in 90%" in notes(np.r_[measured[:20], [np.nan] * 180])
    assert "only ever 0 or 1" in notes(measured, measured % 2)


def test_cases_keep_every_row():
    study = one_feature(type="category", levels=["a", "b"])
    table = {"x": ["b", "z", None, "z"], "site": [3.0, "3", None, "c"]}
    cases = read_cases(table, study.encoding, site_column="site")
    (chunk,) = cases
    assert_array_equal(chunk.values[:, 0], [1, UNDECLARED, np.nan, UNDECLARED])
    assert [chunk.site_names[code] for code in chunk.site_codes] == ["3", "3", "", "c"]
    assert "2 rows, predicted as average" in cases.notes[0]


@pytest.mark.parametrize(("text", "expected"), [('x\n1\n""\n3\n', [1, np.nan, 3]), ("x\n", [])])
def test_cases_of_one_column(tmp_path, text, expected):
    (chunk,) = read_cases(save(tmp_path, text), PLAIN.encoding)
    assert_array_equal(chunk.values[:, 0], expected)


def test_written_numbers_read_back_exactly(tmp_path):
    numbers = np.random.default_rng(0).lognormal(0, 15, (2, 50, 2))
    numbers[0, 3, 0] = np.nan
    out = io.BytesIO()
    write_csv(({"x": part[:, 0], "y": part[:, 1]} for part in numbers), out)
    assert_array_equal(read(save(tmp_path, out.getvalue()), PLAIN), numbers.reshape(-1, 2))


@pytest.mark.parametrize("dtype", [str, object])
def test_written_text_stays_text(dtype):
    texts = ["=1+1", "@a", "-b", "+c", "-1", 'a,"b"\nc', "é"]
    out = io.BytesIO()
    write_csv([{"=name": np.array(texts, dtype)}], out)
    written = [cell for (cell,) in csv.reader(io.StringIO(out.getvalue().decode()))]
    assert written == ["'=name", "'=1+1", "'@a", "'-b", "'+c", *texts[4:]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from,to\nb,a\n", {("a", "b"): 1}),
        ("site1,site2\nLyon,Bern\n", {("Bern", "Lyon"): 1}),
        ("site1,site2\nsite3,site4\n", {("site1", "site2"): 1, ("site3", "site4"): 1}),
        ("a,b\n", {("a", "b"): 1}),
        ("p;q;strength\nb;a;0,5\na;b;0,5\na;c;\n", {("a", "b"): 0.5, ("a", "c"): 1}),
        ("1,2,3\n2,3,0\n", {("1", "2"): 3, ("2", "3"): 0}),
    ],
)
def test_edges(tmp_path, text, expected):
    assert read_edges(save(tmp_path, text)) == expected


@pytest.mark.parametrize("line", ["c,c,1", "c,d,-1", "c,d,heavy", "b,a,2", "c,,1"])
def test_bad_edges(tmp_path, line):
    with pytest.raises(TableError, match="row 2"):
        read_edges(save(tmp_path, f"a,b,1\n{line}\n"))


def test_the_fingerprint_is_the_hash_of_the_rows_as_doubles(tmp_path, any_length, spilling):
    """Sites' folders hold it, so it may never depend on how the rows are stored."""
    rows, expected = patients(100)
    plain = np.where(np.isnan(expected), np.nan, expected + 0.0)
    table = read_rows(save(tmp_path, as_text(rows)), STUDY)
    assert table.fingerprint == hashlib.sha256(plain.tobytes()).hexdigest()
