"""Real studies on loopback: `fedmtl serve`, mutual TLS, checkpoints and every site's journal."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomlkit
from numpy.typing import NDArray

from benchmarks.harness.processes import COORDINATOR, FEDMTL, LOOPBACK, Command, Crew, spread
from fedmtl.demo.run import free_port
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.output import write_csv
from fedmtl_common.arrays import Array
from fedmtl_common.protocol.address import Address
from fedmtl_common.study.study import Study
from fedmtl_common.study.toml import render_study
from fedmtl_server.engine.state import State
from fedmtl_server.storage.checkpoint import Store
from fedmtl_server.storage.folder import StudyFolder
from fedmtl_server.storage.roster import invite_sites, read_roster

Columns = dict[str, Array]
Tables = Mapping[str, Columns]


def datasets() -> Path:
    """The folder of real tables. Without it, the benchmark says so and ends."""
    if "FEDMTL_DATASETS" not in os.environ:
        print("Not run: FEDMTL_DATASETS does not name a folder of tables.")
        sys.exit()
    return Path(os.environ["FEDMTL_DATASETS"])


def read_columns(path: Path) -> tuple[NDArray[np.str_], Columns]:
    """One of those tables: each row's site, and then the target and the features."""
    cells = np.loadtxt(path, dtype=str, delimiter=",")
    return cells[1:, 0], dict(
        zip(cells[0, 1:].tolist(), cells[1:, 1:].T.astype(float), strict=True)
    )


def site_names(count: int) -> list[str]:
    return [f"site-{number:04}" for number in range(count)]


def related_tables(sites: int, rows: int, coefficients: int, seed: int = 0) -> Tables:
    """Regressions whose coefficients, the intercept among them, scatter round a common mean."""
    random = np.random.default_rng(seed)
    common = random.normal(size=coefficients)
    tables = {}
    for site in site_names(sites):
        effects = random.normal(common, 0.3)
        features = random.normal(size=(coefficients - 1, rows)).round(4)
        target = random.normal(effects[0] + effects[1:] @ features).round(4)
        tables[site] = {"target": target} | {f"x{j}": x for j, x in enumerate(features, start=1)}
    return tables


def study_of(tables: Tables, method: Mapping[str, Any], **more: Any) -> Study:
    """Predicts `target` from every other column. `more` holds further parts of a study file."""
    features = [{"name": name} for name in next(iter(tables.values())) if name != "target"]
    content = {"target": {"name": "target"}, "features": features, "method": method}
    return Study.parse(content | more, "the benchmark's study")


def write_table(path: Path, columns: Columns) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        write_csv([columns], file)


@dataclass(frozen=True)
class Deployment:
    """A study's files and commands, ready to be launched."""

    root: Path
    study: Study
    sites: tuple[str, ...]

    @classmethod
    def prepare(
        cls, root: Path, study: Study, tables: Tables, policy: Policy | None = None
    ) -> Self:
        self = cls(root, study, tuple(tables))
        self.folder.path.mkdir()
        self.folder.study_file.write_text(render_study(study, {}))
        self.policy.write_text(tomlkit.dumps((policy or Policy()).model_dump(exclude_unset=True)))
        for site, columns in tables.items():
            write_table(self.table(site), columns)
        invite_sites(self.folder, self.sites, Address(LOOPBACK, free_port()))
        return self

    @property
    def folder(self) -> StudyFolder:
        return StudyFolder(self.root / "study")

    @property
    def policy(self) -> Path:
        return self.root / "policy.toml"

    def table(self, site: str) -> Path:
        return self.root / "tables" / f"{site}.csv"

    def out(self, site: str) -> Path:
        return self.root / "sites" / site

    def journal(self, site: str) -> Path:
        return self.out(site) / "sent.jsonl"

    def commands(self, hosts: int | None = None) -> dict[str, Command]:
        """By process. Each site runs `fedmtl join`, unless they share `hosts` processes."""
        commands: dict[str, Command] = {COORDINATOR: [*FEDMTL, "serve", self.folder.path]}
        for name, sites in spread(self.sites, hosts).items():
            files = [
                path
                for site in sites
                for path in (self.folder.invite(site), self.table(site), self.out(site))
            ]
            if hosts:
                host = [sys.executable, "-m", "benchmarks.harness.host"]
                commands[name] = [*host, self.policy, *files]
            else:
                invite, table, out = files
                options = ["--out", out, "--policy", self.policy]
                commands[name] = [*FEDMTL, "join", invite, table, *options]
        return commands

    def launch(self, crew: Crew, hosts: int | None = None) -> None:
        for name, command in self.commands(hosts).items():
            crew.start(name, command)

    def saved_state(self) -> State:
        """What the coordinator would resume from."""
        fresh = State(self.study, frozenset(self.sites), None)
        fingerprints = read_roster(self.folder).fingerprints
        return Store(self.folder, self.study).restore(fresh, fingerprints)[0]

    def served(self) -> int:
        """How many sites both shared to the end and have their model."""
        state = self.saved_state()
        stayed = state.contributions.keys() - state.lost
        return sum((self.out(site) / "model.json").exists() for site in stayed)
