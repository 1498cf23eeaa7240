"""A finished study, as the coordinator can report it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fedmtl_common.findings import Findings
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Moments
from fedmtl_common.wording import listing
from fedmtl_server.engine.state import State
from fedmtl_server.methods.unit_check import unit_warnings

Part = Literal["shared", "shared nothing", "left in mid-run", "did not answer"]


@dataclass
class Traffic:
    """Bytes of messages, as the coordinator counted them."""

    up: int = 0
    down: int = 0


@dataclass(frozen=True)
class Attendance:
    site: str
    part: Part
    rows: int | None
    """The rows in its shared view, if it shared and the method shows them."""
    traffic: Traffic | None
    """None for a study run in one process."""
    moments: Moments | None = None
    """As it sent them."""


@dataclass(frozen=True)
class StudyResult:
    study: Study
    findings: Findings
    attendance: tuple[Attendance, ...]
    warnings: tuple[str, ...]
    """All that the lead should look at: the method's own, odd units, and who was absent."""


def study_result(state: State, traffic: Mapping[str, Traffic]) -> StudyResult:
    findings = state.finished.findings()
    uploads = sorted(state.contributions.items())
    moments = {site: shown for site, sent in uploads if (shown := sent.shown_moments)}
    attendance = tuple(
        Attendance(
            site,
            _part(state, site),
            moments[site].rows if site in moments else None,
            traffic.get(site),
            moments.get(site),
        )
        for site in sorted(state.invited | state.contributions.keys())
    )
    warnings = [*findings.warnings, *(unit_warnings(state.study, moments) if moments else ())]
    if odd := findings.odd_sites:
        warnings.append(
            f"Very unlike the other sites: {listing(odd)}. Check the units and the coding."
        )
    if absent := [entry.site for entry in attendance if entry.part == "did not answer"]:
        warnings.append(
            f"Collection closed with no upload from {listing(absent)}. Such a site adds nothing "
            "to the results, but still gets its own model when it joins."
        )
    return StudyResult(state.study, findings, attendance, tuple(warnings))


def _part(state: State, site: str) -> Part:
    if site in state.lost:
        return "left in mid-run"
    if site in state.contributions:
        return "shared"
    return "shared nothing" if site in state.abstained else "did not answer"
