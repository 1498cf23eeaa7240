"""A site and the coordinator are killed, or cut off, and the study ends as if they had not been."""

import json
from contextlib import ExitStack, closing

import numpy as np
import pytest

from fedmtl_client.model.model import load_model
from tests.containers.cluster import COORDINATOR, Cluster
from tests.containers.projects import ends
from tests.processes import model_in_process, until
from tests.studies import SITES, small_rows, small_study

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800), pytest.mark.xdist_group("faults")]

ROWS = small_rows()
TOLERANCE = 1e-8
MOCHA = small_study("mocha", lam=0.01, tol=TOLERANCE, schedule={"round_seconds": 1})


@pytest.fixture
def deploy(engine, image, tmp_path):
    with ExitStack() as stack:
        yield lambda study: stack.enter_context(
            closing(Cluster(engine, image, tmp_path, study, ROWS))
        )


def sent(cluster, site):
    lines = (cluster.out(site) / "sent.jsonl").read_text().split("\n")[:-1]
    return [json.loads(line)["kind"] for line in lines]


def enrol(cluster, *sites):
    cluster.start(COORDINATOR, *sites)
    until(lambda: all(cluster.standing(site) == "uploaded" for site in sites))


def assert_as_undisturbed(cluster, tolerance):
    """Returns the tables of the study's results."""
    for container in cluster.containers.values():
        ends(container)
    expected = model_in_process(cluster.folder.read_study(), ROWS, cluster.out)
    for site in SITES:
        table = cluster.table(site)
        predictions = load_model(cluster.out(site)).predict(table)
        np.testing.assert_allclose(predictions, expected.predict(table), rtol=0, atol=tolerance)
    tables = json.loads((cluster.folder.results / "results.json").read_text())["tables"]
    assert tables["attendance"]["part"] == ["shared"] * len(SITES)
    return tables


@pytest.mark.parametrize(
    ("strike", "mend"),
    [(Cluster.kill, Cluster.restart), (Cluster.cut_off, Cluster.reconnect)],
    ids=["killed", "cut off"],
)
def test_fusion_ends_at_the_same_model(deploy, strike, mend):
    cluster = deploy(small_study())
    enrol(cluster, "east", "north", "south")
    strike(cluster, "east")
    strike(cluster, COORDINATOR)
    cluster.start("west")
    until(lambda: cluster.says("west", "Trying again"))
    mend(cluster, COORDINATOR)
    until(lambda: cluster.standing("west") == "has its result")
    assert not (cluster.out("east") / "model.json").exists()
    mend(cluster, "east")

    assert_as_undisturbed(cluster, 1e-9)
    assert [sent(cluster, site).count("Summary") for site in SITES] == [1] * len(SITES)


def strike_in_mid_run(cluster, strike):
    """With east away, each round lasts until its deadline, so the run cannot end too soon."""
    enrol(cluster, "east", "north", "south")
    strike(cluster, "east")
    cluster.start("west")
    until(lambda: cluster.saved_round >= 3 and sent(cluster, "north").count("Update") >= 3)
    strike(cluster, "north")
    struck = cluster.saved_round
    until(lambda: cluster.saved_round > struck)
    strike(cluster, COORDINATOR)
    assert not cluster.folder.results.exists()


def assert_within_the_gap(cluster):
    # The error of a model grows as the root of its gap.
    tables = assert_as_undisturbed(cluster, 10 * TOLERANCE**0.5)
    assert tables["rounds"]["gap"][-1] <= TOLERANCE
    # Each of these has had to dial again, whether its process is new or not.
    assert all(sent(cluster, site).count("Hello") >= 2 for site in SITES)


def test_mocha_ends_within_its_gap_after_kills(deploy):
    cluster = deploy(MOCHA)
    strike_in_mid_run(cluster, Cluster.kill)
    for name in ("north", "east", COORDINATOR):
        cluster.restart(name)
    assert_within_the_gap(cluster)


def test_mocha_ends_within_its_gap_after_its_network_is_replaced(deploy):
    cluster = deploy(MOCHA)
    strike_in_mid_run(cluster, Cluster.cut_off)
    cluster.renumber()
    assert_within_the_gap(cluster)
