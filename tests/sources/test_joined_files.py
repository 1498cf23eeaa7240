"""Files that a spreadsheet saved as UTF-8, joined end to end."""

import csv

import pytest
from numpy.testing import assert_array_equal

from tests.tables.clinic import as_text, patients, read, save


@pytest.mark.parametrize("first", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_each_file_may_have_a_byte_order_mark(tmp_path, any_length, first, quoting):
    rows, expected = patients()
    one, other = (as_text(part, quoting=quoting) for part in (rows[:25], rows[25:]))
    joined = one.encode(first) + other.encode("utf-8-sig")
    assert_array_equal(read(save(tmp_path, joined)), expected)
