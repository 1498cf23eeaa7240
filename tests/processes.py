"""Real `fedmtl` processes for tests."""

import csv
import io
import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from fedmtl.demo.run import free_port
from fedmtl.simulation import local
from fedmtl_client.model.model import load_model
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.transport.site import Site
from fedmtl_client.transport.state import site_secret
from fedmtl_common.protocol.address import Address
from fedmtl_common.study.toml import render_study
from fedmtl_server.storage.folder import StudyFolder
from fedmtl_server.storage.roster import invite_sites
from tests.studies import write_table


class Process:
    def __init__(self, arguments, log, **options):
        self._log = log
        with log.open("wb") as output:
            command = [sys.executable, "-m", "fedmtl", *map(str, arguments)]
            self.popen = subprocess.Popen(command, stdout=output, stderr=output, **options)

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def _has_ended(self):
        # A crash of any process beside it would leave this one waiting for as long as it may.
        for log in self._log.parent.glob("*.log"):
            assert b"Traceback" not in log.read_bytes(), log.read_text(errors="replace")
        return self.popen.poll() is not None

    def says(self, text):
        until(lambda: self._has_ended() or text in self.output)
        assert text in self.output, self.output
        return self

    def ends(self, code=0):
        until(self._has_ended)
        assert self.popen.returncode == code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Deployment:
    """A study's folder, a table for each site, and the processes started on them."""

    def __init__(self, root: Path, study, rows):
        self.root, self.study, self.rows = root, study, rows
        self.folder = StudyFolder(root / "study")
        self.address = Address("127.0.0.1", free_port())
        self._started = []
        self.folder.path.mkdir(parents=True)
        self.amend(study)
        for site in rows:
            write_table(self.table(site), {site: rows[site]})
        invite_sites(self.folder, list(rows), self.address)

    def amend(self, study):
        self.folder.study_file.write_text(render_study(study, {}), "utf-8")

    def table(self, site):
        return self.root / f"{site}.csv"

    def out(self, site):
        return self.root / "out" / site

    def start(self, *arguments, **options):
        self._started.append(Process(arguments, self.root / f"{len(self._started)}.log", **options))
        return self._started[-1]

    def serve(self, *flags, **options):
        return self.start("serve", self.folder.path, *flags, **options)

    def join_arguments(self, site, *flags, out=None):
        invite = self.folder.invite(site)
        return ["join", invite, self.table(site), "--out", out or self.out(site), *flags]

    def join(self, site, *flags, out=None, **options):
        return self.start(*self.join_arguments(site, *flags, out=out), **options)

    def run(self, *flags):
        for process in [self.serve(), *(self.join(site, *flags) for site in self.rows)]:
            process.ends()

    def sent(self, site, kind):
        """The content of each such message in the site's log, less a line still being written."""
        path = self.out(site) / "sent.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry["content"] for entry in map(json.loads, lines) if entry["kind"] == kind]

    def assert_predicts_as(self, expected, sites, tolerance):
        for site in sites:
            table = self.table(site)
            predictions = load_model(self.out(site)).predict(table)
            np.testing.assert_allclose(predictions, expected.predict(table), rtol=0, atol=tolerance)

    def close(self):
        for process in self._started:
            process.kill()


def model_in_process(study, rows, out, **policy):
    """The study run in one process, with the secret in each site's folder `out(site)`."""

    def site(name, *arguments):
        return replace(Site(name, *arguments), secret=site_secret(out(name)))

    with patch.object(local, "Site", site):
        return local.run_study(study, rows, Policy(allow_logistic=False, **policy)).model("site")


def assert_as_in_process(deployment, tolerance=1e-9, rows=None):
    rows = rows or deployment.rows
    expected = model_in_process(deployment.study, rows, deployment.out)
    deployment.assert_predicts_as(expected, rows, tolerance)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def column(text, name="prediction"):
    return np.array([float(row[name]) for row in csv.DictReader(io.StringIO(text))])
