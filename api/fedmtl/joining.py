"""Taking part in a study as a site: from an invite and a table to a model and a report."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from concurrent import futures
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import cast

from fedmtl.reports.site import SiteResult, write_site_report
from fedmtl.simulation.scores import Gain
from fedmtl_client.decoding.aliases import Aliases
from fedmtl_client.model.building import site_model
from fedmtl_client.model.model import Model, load_model
from fedmtl_client.privacy.disclosure import ALL_STAYED, NOTHING_LEFT, what_leaves, what_stays
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.privacy.shared_view import Withheld
from fedmtl_client.sources.opening import Source
from fedmtl_client.tables.training import read_rows
from fedmtl_client.transport.journal import Journal, open_journal
from fedmtl_client.transport.session import Session
from fedmtl_client.transport.site import Site
from fedmtl_client.transport.state import site_secret
from fedmtl_common.errors import FedmtlError
from fedmtl_common.files import file_in_the_way
from fedmtl_common.methods.base import Outcome
from fedmtl_common.protocol.invite import Invite, read_invite
from fedmtl_common.protocol.messages import Envelope
from fedmtl_common.wording import count

log = logging.getLogger("fedmtl")


@dataclass
class Participant:
    """A site whose table has been read and found fit."""

    invite: Invite
    site: Site
    aliases: Aliases
    fingerprint: str
    notes: tuple[str, ...]
    ineligible: int
    result: SiteResult | None = None
    """Set once this process has finished the site's model."""

    @classmethod
    def prepare(
        cls,
        invite: Invite,
        data: Source,
        policy: Policy | str | PathLike[str] | None,
        aliases: Aliases | str | PathLike[str] | None,
        out: Path | None,
    ) -> "Participant":
        """`out` is the site's folder, which keeps the secret of its noise."""
        policy, aliases = Policy.given(policy, "policy"), Aliases.given(aliases, "aliases")
        person = policy.person or invite.study.person
        table = read_rows(data, invite.study, aliases=aliases, person=person)
        log.info("Read %s for %s.", count(table.count, "row"), invite.site)
        for note in table.notes:
            log.warning("%s", note)
        site = Site(invite.site, invite.study, table, policy, site_secret(out))
        if isinstance(site.contribution, Withheld):
            log.warning("This site will share nothing, because %s.", site.contribution.reason)
        return cls(invite, site, table.aliases, table.fingerprint, table.notes, table.ineligible)

    @contextmanager
    def session(self, out: Path, *, resend: bool) -> Iterator[Session]:
        authority = self.invite.authority
        with open_journal(out, self.site, authority, self.fingerprint, resend=resend) as journal:
            finish = partial(self._finish, journal, out)
            session = Session(self.site, journal, finish, resend)
            if session.finished and not _holds_results(out):
                log.warning("The model or the report in %s is gone, so it is made again.", out)
                if outcome := journal.outcome():
                    finish(outcome)
                else:
                    journal.reopen()
            yield session

    def connect(self, out: Path, *, resend: bool, wait: float | None) -> None:
        from fedmtl_client.transport.grpc import take_part

        patience = self.invite.study.schedule.collect_seconds if wait is None else wait
        with self.session(out, resend=resend) as session:
            _run(take_part(self.invite, session, patience))

    def _finish(self, journal: Journal, out: Path, envelope: Envelope) -> None:
        site, outcome = self.site, cast(Outcome, envelope.message)
        fit, assessment = site.conclude(outcome)
        model = site_model(site.study, fit, site.rows, site=site.name, aliases=self.aliases)
        model.save(out)
        caveats = site.caveats(outcome)
        if envelope.units:
            caveats += envelope.units.warnings(site.study, site.part.own_moments)
        late = all(sent.kind in ("Hello", "Receipt") for sent in journal.sent)
        self.result = SiteResult(
            model=model,
            fit=fit,
            assessment=assessment,
            gain=Gain.of(fit, assessment) if assessment else None,
            notes=self.notes + caveats,
            leaves=NOTHING_LEFT if late else tuple(what_leaves(site, journal.upload())),
            stays=ALL_STAYED if late else tuple(what_stays(site)),
            sent=journal.sent,
            key_fingerprint=site.part.key_fingerprint,
            rows=site.rows,
            moments=site.part.own_moments,
            ineligible=self.ineligible,
        )
        for caveat in caveats:
            log.warning("%s", caveat)
        write_site_report(self.result, out)


def join(
    invite: str | PathLike[str],
    data: Source,
    out: str | PathLike[str],
    *,
    policy: Policy | str | PathLike[str] | None = None,
    aliases: Aliases | str | PathLike[str] | None = None,
    resend: bool = False,
    wait: float | None = None,
) -> Model:
    """Take part in a live study, as `fedmtl join` does, and return this site's model.

    `data` is a data frame or a table's path. `out` receives the model, the report and the record
    of all that was sent. `policy` and `aliases` may be the paths of their files. `wait` is how
    many seconds the coordinator may be out of reach.
    """
    invite_file, folder = _path(invite, "invite"), _path(out, "out")
    if blocking := file_in_the_way(folder):
        raise FedmtlError(f"out must be a folder for the results, and {blocking} is a file")
    if wait is not None and not (isinstance(wait, int | float) and wait >= 0):
        raise FedmtlError(f"wait must be a number of seconds, 0 or more, not {wait!r}")
    participant = Participant.prepare(read_invite(invite_file), data, policy, aliases, folder)
    participant.connect(folder, resend=resend, wait=wait)
    return load_model(out)


def _holds_results(out: Path) -> bool:
    try:
        load_model(out)
    except FedmtlError:
        return False
    return (out / "report.html").exists()


def _run(work: Coroutine[None, None, None]) -> None:
    """`asyncio.run`, also in a notebook, whose thread already runs the one loop that it can."""
    if not _has_event_loop():
        return asyncio.run(work)
    with closing(asyncio.new_event_loop()) as loop, futures.ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        running = thread.submit(loop.run_until_complete, task)
        try:
            # In short waits, as Windows cannot interrupt one.
            while not futures.wait([running], 0.1).done:
                pass
        finally:
            loop.call_soon_threadsafe(task.cancel)
    return running.result()


def _has_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _path(value: object, argument: str) -> Path:
    if not isinstance(value, str | PathLike):
        raise FedmtlError(
            f"{argument} must be a path, not {type(value).__name__}; "
            "the order is join(invite, data, out)"
        )
    return Path(value)
