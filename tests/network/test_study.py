"""Whole studies, with a real process for the coordinator and for each site."""

import csv
import json
import os
import shutil
import signal

import numpy as np
import pytest

import fedmtl
from fedmtl.demo.run import free_port
from fedmtl_server.storage.roster import invite_sites
from tests.processes import (
    Process,
    assert_as_in_process,
    column,
    until,
)
from tests.studies import SITES, small_batch, small_rows, small_study, write_table

EAST, NORTH, SOUTH, WEST = SITES
# A needlessly large σ′ makes it take 850 rounds, so that there is time to interrupt it.
LONG = {
    "variant": "plain",
    "relationship": "mean",
    "lam": 0.003,
    "tol": 1e-6,
    "sigma": 100,
    "max_rounds": 9_000,
}


def exact(folder):
    (folder / "exact.toml").write_text("noise = 0\nallow_logistic = true")
    return "--policy", folder / "exact.toml"


@pytest.mark.parametrize(
    ("method", "binary"),
    [("fusion", False), ("fusion", True), ("fusion-paper", False), ("mocha", True)],
)
def test_the_network_gives_simulates_predictions(deploy, cli, method, binary):
    deployment = deploy(small_study(method, binary=binary), small_rows(binary=binary))
    policy = exact(deployment.root)
    deployment.run(*policy)
    everyone, out = (
        write_table(deployment.root / "all.csv", deployment.rows),
        deployment.root / "sim",
    )
    drafted = ("--target", "y", "--method", method, *policy)
    cli("simulate", everyone, "--site-column", "site", *drafted, "--out", out)
    for site in SITES:
        table = deployment.table(site)
        joined, simulated = (
            cli("predict", model, table).out for model in (deployment.out(site), out)
        )
        np.testing.assert_allclose(column(joined), column(simulated), rtol=0, atol=1e-9)
        assert (deployment.out(site) / "report.html").exists()
    assert (deployment.folder.results / "report.html").exists()


def test_four_hospitals_give_simulates_predictions(datasets, cli, tmp_path):
    train, test, study = (
        datasets / "heart/train.csv",
        datasets / "heart/test.csv",
        tmp_path / "study",
    )
    header, *rows = csv.reader(train.read_text().splitlines())
    hospitals = sorted({row[0] for row in rows})
    cli("init", train, "--target", "target", "--ignore", "site", "--out", study)
    cli("invite", study, *hospitals, "--address", f"localhost:{free_port()}")
    commands = [["serve", study]]
    for name in hospitals:
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *(row for row in rows if row[0] == name)])
        invite = study / "invites" / f"{name}.invite"
        table = tmp_path / f"{name}.csv"
        commands.append(["join", invite, table, "--out", tmp_path / name, *exact(tmp_path)])
    processes = [Process(command, tmp_path / f"{n}.log") for n, command in enumerate(commands)]
    try:
        for process in processes:
            process.ends()
    finally:
        for process in processes:
            process.kill()
    drafted = ("--site-column", "site", "--target", "target", *exact(tmp_path))
    cli("simulate", train, *drafted, "--out", tmp_path / "sim")
    simulated = column(cli("predict", tmp_path / "sim", test).out)
    owners = np.array([row["site"] for row in csv.DictReader(test.read_text().splitlines())])
    assert len(hospitals) == 4
    for name in hospitals:
        own = column(cli("predict", tmp_path / name, test).out)[owners == name]
        np.testing.assert_allclose(own, simulated[owners == name], rtol=0, atol=1e-9)


def test_sites_may_start_first_and_a_proxy_is_not_used_for_loopback(deploy):
    deployment = deploy(small_study(), small_rows())
    proxied = os.environ | {"https_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    sites = [deployment.join(site, env=proxied) for site in SITES]
    for site in sites:
        site.says("out of reach")
    for process in [deployment.serve(), *sites]:
        process.ends()
    assert_as_in_process(deployment)


def test_fusion_survives_kills_and_sends_one_upload(deploy, cli):
    deployment = deploy(small_study(), small_rows())
    coordinator = deployment.serve()
    east, north = deployment.join(EAST), deployment.join(NORTH)
    coordinator.says("2 of 4 sites have answered")
    status = cli("status", deployment.folder.path).out
    assert "for south and west (no upload yet; not connected)" in status
    east.kill()
    coordinator.kill()
    assert "not running" in cli("status", deployment.folder.path).out
    coordinator = deployment.serve()
    for process in [deployment.join(SOUTH), deployment.join(WEST), north]:
        process.ends()
    # At once, and not with the next reminder.
    until(lambda: "east (has not collected its result" in coordinator.output, 30)
    coordinator.says("Report:").kill()
    report = (deployment.folder.results / "report.html").stat()
    for process in [deployment.serve(), deployment.join(EAST)]:
        process.ends()
    assert_as_in_process(deployment)
    assert [len(deployment.sent(site, "Summary")) for site in SITES] == [1, 1, 1, 1]
    assert (deployment.folder.results / "report.html").stat().st_mtime_ns == report.st_mtime_ns
    assert "already finished" in deployment.join(EAST).ends()


def test_mocha_survives_kills_and_an_interrupt(deploy):
    deployment = deploy(small_study("mocha", **LONG), small_rows())
    coordinator, sites = deployment.serve(), {site: deployment.join(site) for site in SITES}
    until(lambda: len(deployment.sent(WEST, "Update")) >= 5)
    sites[WEST].kill()
    coordinator.kill()
    done = len(deployment.sent(WEST, "Update"))
    coordinator, sites[WEST] = deployment.serve(), deployment.join(WEST)
    until(lambda: len(deployment.sent(WEST, "Update")) >= done + 5)
    sites[EAST].popen.send_signal(signal.SIGTERM)
    assert "The same command resumes" in sites[EAST].ends(130)
    coordinator.popen.send_signal(signal.SIGINT)
    assert "The same command resumes" in coordinator.ends(130)
    coordinator, sites[EAST] = deployment.serve(), deployment.join(EAST)
    for process in [coordinator, *sites.values()]:
        process.ends()
    assert_as_in_process(deployment, tolerance=0.01)


@pytest.mark.slow
def test_the_others_finish_without_a_site_that_is_lost(deploy):
    schedule = {"round_seconds": 15, "lost_seconds": 15}
    deployment = deploy(small_study("mocha", **LONG, schedule=schedule), small_rows())
    coordinator, sites = deployment.serve(), {site: deployment.join(site) for site in SITES}
    until(lambda: len(deployment.sent(WEST, "Update")) >= 5)
    sites.pop(WEST).kill()
    for process in sites.values():
        process.ends()
    assert "west left during the run" in coordinator.ends()


def test_a_missed_quorum_is_resumable_and_a_newcomer_gets_a_model_afterwards(deploy):
    rows = small_rows()
    deployment = deploy(small_study(), rows)
    coordinator, east = deployment.serve(), deployment.join(EAST)
    coordinator.says("1 of 4 sites have answered").kill()
    assert "1 site shared, and the study needs 3" in deployment.serve("--close").ends(1)
    for process in [deployment.serve(), east, *map(deployment.join, SITES[1:])]:
        process.ends()
    write_table(deployment.table("late"), {"late": [small_batch(9)]})
    invite_sites(deployment.folder, ["late"], deployment.address)
    (deployment.folder.results / "model.json").unlink()
    coordinator = deployment.serve()
    model = fedmtl.join(
        deployment.folder.invite("late"), deployment.table("late"), deployment.out("late")
    )
    said = coordinator.ends()
    assert "no upload from late" in said and "still gets its own model" in said
    assert len(deployment.sent("late", "Summary")) == 0
    page = (deployment.out("late") / "report.html").read_text()
    assert "No upload" in page and "One upload" not in page
    assert fedmtl.load_model(deployment.folder.results).equation
    dose = next(entry for entry in model.equation.coefficients if entry.term == "dose")
    assert dose.low < -0.6 < dose.high < 0


def test_a_changed_table_is_sent_only_on_request(deploy, cli):
    deployment = deploy(small_study(), small_rows())
    coordinator, east = deployment.serve(), deployment.join(EAST)
    coordinator.says("1 of 4 sites have answered")
    east.kill()
    deployment.rows[EAST] = [small_batch(7)]
    write_table(deployment.table(EAST), {EAST: deployment.rows[EAST]})
    assert "the table changed" in cli(*deployment.join_arguments(EAST), code=1).err
    deployment.join(EAST, out=deployment.root / "new").says("holds an earlier upload").kill()
    assert "Summary" not in (deployment.root / "new/sent.jsonl").read_text()
    east = deployment.join(EAST, "--resend").says("Answered")
    for process in [*map(deployment.join, SITES[1:]), east, coordinator]:
        process.ends()
    assert_as_in_process(deployment)


@pytest.mark.parametrize("method", ["fusion", "mocha"])
def test_a_site_that_lost_its_folder_gets_a_model_without_a_second_upload(deploy, method):
    deployment = deploy(small_study(method), small_rows())
    coordinator, east = deployment.serve(), deployment.join(EAST)
    coordinator.says("1 of 4 sites have answered")
    east.kill()
    shutil.rmtree(deployment.out(EAST))
    east = deployment.join(EAST).says("no second one is sent")
    for process in [*map(deployment.join, SITES[1:]), east, coordinator]:
        process.ends()
    lines = (deployment.out(EAST) / "sent.jsonl").read_text().splitlines()
    assert {json.loads(line)["kind"] for line in lines} <= {"Hello", "Abstention", "Receipt"}
    assert fedmtl.load_model(deployment.out(EAST)).site == EAST


def test_a_restarted_study_takes_the_same_upload_again(deploy):
    deployment = deploy(small_study(), small_rows())
    deployment.run()
    (deployment.out(EAST) / "model.json").unlink()
    for process in [
        deployment.serve("--restart"),
        *(deployment.join(s, "--resend") for s in SITES),
    ]:
        process.ends()
    assert_as_in_process(deployment)
    assert len(deployment.sent(EAST, "Summary")) == 2


def test_a_full_disk_gives_a_message_and_a_resumable_study(deploy):
    resource = pytest.importorskip("resource")
    deployment = deploy(small_study(), small_rows())
    full = deployment.serve(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
    )
    sites = [deployment.join(site) for site in SITES]
    assert "checkpoint.json: File too large. Free some space. The same" in full.ends(1)
    for process in [deployment.serve(), *sites]:
        process.ends()
    assert_as_in_process(deployment)


def test_signed_files_give_the_same_model(deploy, cli):
    deployment = deploy(small_study(), small_rows())
    box = deployment.root / "uploads"
    box.mkdir()
    for site in SITES:
        cli(*deployment.join_arguments(site, "--offline"))
        (deployment.out(site) / f"{site}.upload").rename(box / f"from {site}.upload")
    deployment.rows[EAST] = [small_batch(7)]
    write_table(deployment.table(EAST), {EAST: deployment.rows[EAST]})
    cli(*deployment.join_arguments(EAST, "--offline", "--resend"))
    (deployment.out(EAST) / "east.upload").rename(box / "a correction.upload")
    damaged = bytearray((box / "from east.upload").read_bytes())
    damaged[200] ^= 1
    (box / "damaged.upload").write_bytes(damaged)
    (box / "a folder.upload").mkdir()
    (box / "gone.upload").symlink_to(box / "moved")
    said = deployment.serve("--uploads", box).ends()
    assert "signature is wrong" in said and "a folder.upload cannot be read" in said
    wrong = deployment.join_arguments(EAST, "--reply", box / "west.reply")
    assert "it is for west, not for east" in cli(*wrong, code=1).err
    for site in SITES:
        cli(*deployment.join_arguments(site, "--reply", box / f"{site}.reply"))
        lines = (deployment.out(site) / "sent.jsonl").read_text().splitlines()
        assert [json.loads(line)["kind"] for line in lines] == ["Summary"] * (1 + (site == EAST))
    assert_as_in_process(deployment)
