"""Who is awaited and why, for the log and for `fedmtl status`."""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Literal

from fedmtl_common.study.settings import Settings
from fedmtl_common.wording import listing
from fedmtl_server.engine.state import Phase, State


class Status(Settings):
    format: Literal[1] = 1
    headline: str
    deadline: float
    """When the present wait ends, in seconds since 1970."""
    sites: dict[str, str]
    """Where each site stands."""
    awaited: tuple[str, ...]

    def waiting_for(self) -> str:
        """The awaited sites, grouped by the reason."""
        groups = defaultdict(list)
        for site in self.awaited:
            groups[self.sites[site]].append(site)
        return "; ".join(f"{listing(sites)} ({reason})" for reason, sites in groups.items())


def describe(
    state: State, connected: Container[str], faults: Mapping[str, str], deadline: float
) -> Status:
    """`faults` holds the reason why a site was last refused."""
    sites = {}
    for site in sorted(state.invited):
        link = faults.get(site, "connected" if site in connected else "not connected")
        standing = _standing(state, site)
        sites[site] = f"{standing}; {link}" if site in state.awaited else standing
    return Status(
        headline=_headline(state),
        deadline=deadline,
        sites=sites,
        awaited=tuple(sorted(state.awaited)),
    )


def _headline(state: State) -> str:
    total = len(state.invited)
    match state.phase:
        case Phase.COLLECTING:
            return (
                f"Collecting uploads: {total - len(state.awaited)} of {total} sites have answered "
                f"and {len(state.contributions)} shared (quorum {state.study.schedule.quorum})"
            )
        case Phase.RUNNING:
            return state.running.progress
        case Phase.DELIVERING:
            collected = len(state.collected & state.invited)
            if not collected:
                return "The result is ready, and the sites are being given theirs"
            stage = "Delivering" if state.awaited else "Finished"
            return f"{stage}: {collected} of {total} sites have been given their result"


def _standing(state: State, site: str) -> str:
    if state.phase is Phase.DELIVERING:
        return "has its result" if site in state.collected else "has not collected its result"
    if site in state.lost:
        return "left in mid-run"
    if site in state.abstained:
        return "shares nothing"
    if site not in state.contributions:
        return "no upload yet" if state.phase is Phase.COLLECTING else "too late to share"
    if state.phase is Phase.COLLECTING:
        return "uploaded"
    return "has not answered this round" if site in state.awaited else "taking part"
