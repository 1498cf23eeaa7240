"""`docker compose up` in a fresh clone, and the image that it runs."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedmtl.demo.clinics import CLINICS
from fedmtl_client.model.model import load_model
from tests.containers.projects import GID, UID, clone, docker_with_proxy, ends
from tests.processes import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800), pytest.mark.xdist_group("docker")]

METHODS = ("fusion", "mocha")


def look(engine, image, script, **options):
    command = ["-c", script]
    options |= {"entrypoint": "sh", "network_mode": "none", "remove": True}
    return engine.containers.run(image, command, **options).decode().split()


def assert_reports(output, results):
    scores = re.findall(r"all sites +[\d,]+ +([\d.]+) +([\d.]+) +([\d.]+)", output)
    assert len(scores) == len(METHODS), output
    for alone, one_model, fedmtl in scores:
        assert float(fedmtl) < min(float(alone), float(one_model))
    for method in METHODS:
        summary = json.loads((results / method / "results.json").read_text())
        assert summary["method"] == method
        assert summary["tables"]["attendance"]["part"] == ["shared"] * len(CLINICS)
        assert "<svg" in (results / method / "report.html").read_text()
        for site in CLINICS:
            assert load_model(results / method / "sites" / site).site == site
            assert (results / method / "sites" / site / "report.html").is_file()
    for path in [results, *results.rglob("*")]:
        assert (path.stat().st_uid, path.stat().st_gid) == (UID, GID), path
        assert path.is_dir() or b"PRIVATE KEY" not in path.read_bytes(), path


def test_the_image_is_not_root_and_holds_no_secret(engine, image):
    assert look(engine, image, "id -u") == ["10001"]
    secrets = r"find / -xdev -name '*.invite' -o -name roster.json -o -path '/tmp/*'"
    assert look(engine, image, secrets, user="root") == []


def test_reproduce_in_the_image_says_what_it_lacks(engine, image):
    said = " ".join(look(engine, image, "fedmtl reproduce phase 2>&1 || true"))
    assert said.startswith("Error: this experiment needs the package")


def test_the_demo_runs_twice_and_keeps_the_sites_apart(engine, image, project, tmp_path):
    demo, results = project(clone(tmp_path)), tmp_path / "results"
    assert_reports(demo.run("up", **docker_with_proxy(tmp_path, 9)), results)

    containers = demo.containers
    volumes = []
    for name in ["coordinator", *CLINICS]:
        ends(containers[name])
        assert containers[name].attrs["Config"]["User"] == "10001:10001"
        (mount,) = containers[name].attrs["Mounts"]
        volumes.append(f"{mount['Name']}:/data/{name}:ro")
    listing = "find . -name patients.csv -o -name later.csv -o -name '*.invite'"
    own = ("patients.csv", "later.csv", "fusion.invite", "mocha.invite")
    found = look(engine, image, listing, volumes=volumes)
    assert set(found) == {f"./{site}/{file}" for site in CLINICS for file in own}
    modes = "grep -rl 'PRIVATE KEY' . | xargs stat -c %a"
    assert set(look(engine, image, modes, volumes=volumes)) == {"600"}

    (results / "notes.txt").write_text("mine")
    (results / "fusion/stale.csv").touch()
    first = (results / "mocha/sites/ashford/sent.jsonl").read_text()
    output = demo.run("up")
    assert (results / "notes.txt").read_text() == "mine"
    assert not (results / "fusion/stale.csv").exists()
    (results / "notes.txt").unlink()
    assert_reports(output, results)
    # Each process says hello with a random number, so an equal record would be a copy.
    assert (results / "mocha/sites/ashford/sent.jsonl").read_text() != first


def test_the_demo_does_not_replace_the_invites_of_a_run_that_is_going(project, tmp_path):
    demo = project(clone(tmp_path))
    demo.run("up", "--detach", "coordinator")
    until(lambda: demo.containers["coordinator"].health == "healthy")
    demo.run("up", succeeds=False)
    assert "docker compose down" in ends(demo.containers["provision"], code=1)


def test_the_demo_fails_and_ends_when_its_coordinator_dies(project, tmp_path):
    demo = project(clone(tmp_path), FEDMTL_DEMO_SECONDS="10")

    def coordinator_runs():
        coordinator = demo.containers.get("coordinator")
        return coordinator and coordinator.status == "running"

    with ThreadPoolExecutor(1) as thread:
        up = thread.submit(demo.run, "up", succeeds=False)
        until(coordinator_runs)
        demo.containers["coordinator"].kill()
        up.result()
    for name in CLINICS:
        assert "Error: gave up" in ends(demo.containers[name], code=75)
    assert not (tmp_path / "results/fusion").exists()
