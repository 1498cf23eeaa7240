"""A database is only read, as a stream, and its password is never shown."""

import sys
import traceback
from urllib.parse import quote

import pytest
from numpy.testing import assert_array_equal

from fedmtl.demo.run import free_port
from fedmtl_client.decoding.aliases import NO_ALIASES
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.sources import sheet
from fedmtl_client.sources.database import PASSWORD_VARIABLE
from fedmtl_client.sources.opening import open_sheet
from fedmtl_common.errors import FedmtlError, PassingError
from tests.postgresql import PASSWORD
from tests.sources.saving import database_file, in_postgresql, in_sqlite
from tests.tables.clinic import one_feature, patients, read, save

ROWS, EXPECTED = patients()


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)


@pytest.fixture(params=["postgresql", "sqlite"])
def asking(request, tmp_path):
    """Gives the file for a query on the clinic's table."""
    if request.param == "sqlite":
        path = in_sqlite(tmp_path, ROWS)
    else:
        path = in_postgresql(request.getfixturevalue("postgresql"), tmp_path, ROWS)
    text = path.read_text()
    return lambda query: save(tmp_path, text.replace("select * from patients", query), path.name)


def test_decimals_dates_and_nulls(asking):
    query = "select * from patients where id like 'P%' and id <> ':a';"
    assert_array_equal(read(asking(query)), EXPECTED)


@pytest.mark.parametrize(
    "query",
    [
        "delete from patients returning *",
        "with gone as (delete from patients returning *) select * from gone",
        "select 1; commit; delete from patients; commit",
        "drop table patients",
    ],
)
def test_a_query_changes_nothing(asking, query):
    with pytest.raises(TableError, match="the database says"):
        read(asking(query))
    assert_array_equal(read(asking("select * from patients")), EXPECTED)


def test_a_mistake_in_the_query_is_named(asking):
    with pytest.raises(TableError, match="patience"):
        read(asking("select * from patience"))


def test_postgresql_types(tmp_path, postgresql):
    for value, kind, expected in [
        ("1.250::numeric", "number", 1.25),
        ("0.1::real", "number", 0.1),
        ("interval '36 hours'", "number", 1.5),
        ("timestamp '1970-01-03 12:00'", "date", 2.5),
    ]:
        path = database_file(tmp_path, postgresql.url, f"select {value} as x, 1 as y")
        assert read(path, one_feature(type=kind), decimal=",")[0, 0] == expected


def test_a_connection_that_drops_half_way(tmp_path, monkeypatch, postgresql):
    monkeypatch.setattr(sheet, "_BLOCK_CELLS", 80)
    path = database_file(tmp_path, postgresql.url, "select 1, 2 from generate_series(1, 5000)")
    with open_sheet(path, any, NO_ALIASES) as table, postgresql.connect() as other:
        assert len(next(table.blocks).rows) < 100
        other.execute(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
            "where usename = 'site' and backend_type = 'client backend' and pid <> pg_backend_pid()"
        )
        with pytest.raises(PassingError, match="connection to the database failed"):
            list(table.blocks)


def test_a_server_that_is_down_may_come_back(tmp_path):
    with pytest.raises(PassingError, match="refused"):
        read(database_file(tmp_path, f"postgres://site@127.0.0.1:{free_port()}/x", "select 1"))


def test_a_password_from_another_variable(tmp_path, monkeypatch, postgresql):
    monkeypatch.setenv(PASSWORD_VARIABLE, "wrong")
    path = database_file(tmp_path, postgresql.url, "select 1 x, 2 y", password_env="CLINIC")
    with pytest.raises(TableError, match="is not set"):
        read(path)
    monkeypatch.setenv("CLINIC", PASSWORD)
    assert read(path, one_feature()).tolist() == [[1, 2]]
    with pytest.raises(TableError, match=f"authentication failed.*{PASSWORD_VARIABLE}"):
        read(database_file(tmp_path, postgresql.url, "select 1"))


@pytest.mark.parametrize(
    "text",
    [
        'url = "postgresql://site:{quoted}@{server}"\nquery = "select \'{plain}\'::int"',
        'url = "postgresql://site:{plain}@{server}"\nquery = "select 1"',
        'url = "postgresql://site@{server}?password={quoted}x"\nquery = "select 1"',
        'url = "postgresql:/site:{plain}@{server}"\nquery = "select 1"',
        'url = "other://site:{quoted}@{server}"\nquery = "select 1"',
        'url = postgresql://site:{plain}@{server}\nquery = "select 1"',
        'url = "postgresql://site@{server}"\npassword = "{plain}"',
        "postgresql://site:{plain}@{server}",
    ],
)
def test_no_message_shows_a_password(tmp_path, postgresql, text):
    server = f"127.0.0.1:{postgresql.port}/postgres"
    text = text.format(plain=PASSWORD, quoted=quote(PASSWORD, safe=""), server=server)
    with pytest.raises(FedmtlError) as caught:
        read(save(tmp_path, text, "site.toml") if "\n" in text else text)
    shown = "".join(traceback.format_exception(caught.value))
    assert "s3cr" not in shown and "%word" not in shown


@pytest.mark.parametrize(
    ("scheme", "advice"), [("postgresql", r"fedmtl\[postgresql\]"), ("mysql+pymysql", "pymysql")]
)
def test_a_missing_driver_is_named(tmp_path, monkeypatch, scheme, advice):
    for driver in ("psycopg", "pymysql"):
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(TableError, match=advice):
        read(database_file(tmp_path, f"{scheme}://127.0.0.1:{free_port()}/x", "select 1"))


def test_a_missing_sqlite_file_is_not_made(tmp_path):
    with pytest.raises(TableError, match="no SQLite database"):
        read(database_file(tmp_path, "sqlite:///absent.db", "select 1"))
    assert not (tmp_path / "absent.db").exists()
