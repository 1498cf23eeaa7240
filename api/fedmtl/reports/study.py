"""The study's report: who took part, the effects as the coordinator sees them, and who borrowed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedmtl.reports.affinity import Affinity
from fedmtl.reports.forests import Forests
from fedmtl.reports.page import Table, publish, table_of
from fedmtl.reports.rounds import Rounds, rounds_table
from fedmtl_common.methods.mocha import MochaOptions
from fedmtl_server.results import Attendance, Part, StudyResult


def write_study_report(result: StudyResult, folder: Path) -> None:
    view = StudyView(result)
    publish(folder, "study", result.study, summary=view.summary(), tables=view.tables(), view=view)


@dataclass(frozen=True)
class Member:
    """An invited site. What the coordinator has no figure for is None."""

    site: str
    part: Part
    rows: int | None
    group: int | None
    place: int | None
    """Its row and column in the heat map, from 1."""
    odd: bool
    own_weight: float | None
    rounds_asked: int | None
    bytes_up: int | None
    bytes_down: int | None


@dataclass(frozen=True)
class StudyView:
    """What the template shows."""

    result: StudyResult

    @cached_property
    def affinity(self) -> Affinity:
        return Affinity(self.result.findings)

    @cached_property
    def forests(self) -> Forests:
        return Forests(self.result.study, self.result.findings, self.affinity.order)

    @cached_property
    def rounds(self) -> Rounds | None:
        options, history = self.result.study.method, self.result.findings.history
        if not (history and isinstance(options, MochaOptions)):
            return None
        return Rounds(history, options.tol, self.affinity.order)

    @cached_property
    def members(self) -> list[Member]:
        """Those that need a look come first, since a long list is cut short."""
        members = map(self._member, self.result.attendance)
        return sorted(members, key=lambda member: (member.part == "shared", not member.odd))

    def total(self, field: str) -> int:
        return sum(getattr(member, field) or 0 for member in self.members)

    def partners(self, site: str) -> list[tuple[str, float]]:
        return self.affinity.partners(self._indices[site], 3) if site in self._indices else []

    def summary(self) -> dict[str, object]:
        findings = self.result.findings
        return {
            "link": findings.link,
            "description": findings.description,
            "affinity_kind": findings.affinity_kind,
            "warnings": self.result.warnings,
        }

    def tables(self) -> dict[str, Table]:
        return {
            "attendance": table_of(Member, self.members),
            **self.forests.tables(),
            "affinity": self.affinity.table(),
            "rounds": rounds_table(self.result.findings.history),
        }

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {site: index for index, site in enumerate(self.result.findings.sites)}

    def _member(self, entry: Attendance) -> Member:
        findings, index = self.result.findings, self._indices.get(entry.site)
        group = place = own = asked = None
        if index is not None:
            group, place = int(findings.groups[index]) + 1, self.affinity.order.index(index) + 1
            own = float(findings.affinity[index, index]) if self.affinity.mixing else None
            asked = int(self.rounds.asked[index].sum()) if self.rounds else None
        up, down = (entry.traffic.up, entry.traffic.down) if entry.traffic else (None, None)
        odd = entry.site in findings.odd_sites
        return Member(entry.site, entry.part, entry.rows, group, place, odd, own, asked, up, down)
