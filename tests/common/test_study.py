import pytest

from fedmtl_common.address import Address
from fedmtl_common.errors import FedmtlError
from fedmtl_common.study import Study
from tests.studies import small_study


def amended(**changes):
    return Study.parse(small_study().model_dump() | changes, "study.toml")


def test_the_digest_ignores_title_schedule_and_the_order_of_features():
    study = small_study()
    features = study.model_dump()["features"][::-1]
    assert amended(title="x", schedule={"quorum": 4}, features=features).digest == study.digest


def test_the_digest_covers_target_features_and_method():
    studies = [
        small_study(),
        small_study(binary=True),
        small_study("mocha"),
        small_study("mocha", lam=0.1),
        amended(features=[{"name": "age"}]),
        amended(weight="w"),
    ]
    assert len({study.digest for study in studies}) == len(studies)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"schedule": {"quorum": 2}}, "schedule.quorum"),
        ({"shedule": {}}, "shedule: no such setting"),
        ({"features": [{"name": "age"}, {"name": " Age"}]}, "cannot be told apart"),
        ({"features": [{"name": "cp", "type": "category"}]}, "features.cp: a category needs"),
        ({"features": [{"name": "(intercept)"}]}, "rename a column"),
        ({"target": {"name": "y", "type": "binary"}}, "positive"),
        ({"format": 2}, "upgrade fedmtl"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(FedmtlError, match=message):
        amended(**changes)


@pytest.mark.parametrize("text", ["study.example.org:7443", "[::1]:80", "127.0.0.1:65535"])
def test_an_address_round_trips(text):
    assert str(Address.parse(text)) == text


@pytest.mark.parametrize("text", ["host", "host:0", "host:70000", "https://host:1", "unix:/a:1"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(FedmtlError, match="HOST:PORT"):
        Address.parse(text)
