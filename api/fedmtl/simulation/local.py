"""Runs a whole study on one machine: the same engine, parts and messages, with no network."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from fedmtl.simulation.memory import require_room
from fedmtl.simulation.sites import hosting, reported
from fedmtl_client.decoding.aliases import NO_ALIASES, Aliases
from fedmtl_client.fitting.fit import Assessment, Fit
from fedmtl_client.model.building import every_site_model
from fedmtl_client.model.model import Model
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.rows import Rows
from fedmtl_client.transport.site import Site
from fedmtl_common.errors import StalledError
from fedmtl_common.methods.base import Outcome, Request
from fedmtl_common.progress import Progress
from fedmtl_common.protocol.messages import Upload, Upward
from fedmtl_common.study.study import Study
from fedmtl_server.engine.state import Phase, Received, State
from fedmtl_server.engine.step import step
from fedmtl_server.methods.graph import Graph
from fedmtl_server.results import StudyResult, study_result


@dataclass(frozen=True)
class LocalRun:
    sites: Mapping[str, Site]
    state: State
    fits: Mapping[str, Fit]
    assessments: Mapping[str, Assessment | None]
    """Those that were made with the fits."""

    @cached_property
    def result(self) -> StudyResult:
        return study_result(self.state, traffic={})

    def assess(self, site: str) -> Assessment | None:
        if site in self.assessments:
            return self.assessments[site]
        return self.sites[site].part.assess(self.state.finished.outcome(site))

    def model(self, site_column: str, aliases: Aliases = NO_ALIASES) -> Model:
        """Every site's equation, and the shared effects for a site that took no part."""
        rows = {name: site.rows for name, site in self.sites.items()}
        study, findings = self.state.study, self.result.findings
        return every_site_model(study, findings, self.fits, rows, site_column, aliases)


def run_study(
    study: Study,
    rows: Mapping[str, Rows],
    policy: Policy | None = None,
    graph: Graph | None = None,
    secret: bytes = b"",
    assessed: Container[str] = (),
    processes: bool = False,
) -> LocalRun:
    """Every site has the same policy and secret, and answers every round.

    It saves work to name the sites that will be `assessed`. With `processes`, very many small
    sites are shared among further processes, which gives the same results.
    """
    require_room(study, rows)
    policy = _own_table_policy(policy)
    # Sites that mask their sums need keys that differ, even if their tables are the same.
    masking = study.method.record.needs_every_site
    sites = {
        name: Site(name, study, rows[name], policy, secret + name.encode() * masking)
        for name in sorted(rows)
    }
    state = State(study, frozenset(sites), graph, awaited=set(sites))
    with hosting(study, sites, processes) as host:
        uploads = host.each(_upload, sites, lambda _: ())
        for name, upload in reported("Summarised", sites, uploads).items():
            state = _receive(state, name, upload)
        progress = Progress()
        while state.phase is Phase.RUNNING:
            progress.report(state.running.progress)
            tasks = {name: (task,) for name, task in state.tasks.items()}
            answers = list(host.each(_answer, tasks, tasks.__getitem__))
            for name, answer in zip(tasks, answers, strict=True):
                state = _receive(state, name, answer)
        outcome = state.finished.outcome
        fitted = host.each(_conclude, sites, lambda name: (outcome(name), name in assessed))
        ends = reported("Fitted", sites, fitted)
    fits = {name: fit for name, (fit, _) in ends.items()}
    held_out = {name: held for name, (_, held) in ends.items() if name in assessed}
    return LocalRun(sites, state, fits, held_out)


def _upload(sites: dict[str, Site], name: str) -> Upload:
    return sites[name].upload


def _answer(sites: dict[str, Site], name: str, task: Request) -> Upward:
    return sites[name].answer(task)


def _conclude(
    sites: dict[str, Site], name: str, outcome: Outcome, assessed: bool
) -> tuple[Fit, Assessment | None]:
    site = sites[name]
    # All that it has worked out is let go, since every site's together is most of the memory.
    sites[name] = replace(site)
    if not assessed:
        return site.finish(outcome), None
    fit, held = site.conclude(outcome)
    # What could complete the fit alone is large at a wide site.
    return fit, held and replace(held, alone_in_full=None)


def _own_table_policy(policy: Policy | None) -> Policy:
    """Whoever chooses a loss on their own table allows it, unless their policy says no."""
    policy = policy or Policy()
    unsaid = {"allow_hinge", "allow_logistic"} - policy.model_fields_set
    return policy.model_copy(update=dict.fromkeys(unsaid, True))


def _receive(state: State, site: str, message: Upward) -> State:
    state, effects = step(state, Received(site, state.round, message))
    if effects.stalled:
        raise StalledError(effects.stalled)
    return state
