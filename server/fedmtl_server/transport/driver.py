"""Drives the round engine, and gives it what it lacks: a disk, a clock and somewhere to send."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Protocol

from fedmtl_common.errors import ProtocolError, StalledError
from fedmtl_common.files import write_whole
from fedmtl_common.methods.base import Outcome
from fedmtl_common.progress import Progress
from fedmtl_common.protocol.messages import Downward, Envelope, Hello, Upward
from fedmtl_common.protocol.wire import to_bytes
from fedmtl_common.study.study import Study
from fedmtl_common.units import Units
from fedmtl_common.wording import duration, listing
from fedmtl_server.engine.state import (
    Effects,
    Event,
    Expired,
    Phase,
    Received,
    RosterChanged,
    Save,
    State,
)
from fedmtl_server.engine.step import step
from fedmtl_server.methods.graph import Graph
from fedmtl_server.methods.unit_check import typical_units
from fedmtl_server.results import StudyResult, Traffic, study_result
from fedmtl_server.storage.checkpoint import Store
from fedmtl_server.storage.folder import StudyFolder
from fedmtl_server.storage.roster import read_roster
from fedmtl_server.transport.status import Status, describe

log = logging.getLogger("fedmtl")

_CHECKPOINT_SECONDS = 1.0
# A large state is saved less often, so that saving takes at most this share of the time.
_CHECKPOINT_SHARE = 0.05
_REMINDER_SECONDS = 60.0


class Link(Protocol):
    """A site's open connection."""

    @property
    def in_transit(self) -> bool:
        """Whether a long message is on its way, in either direction."""

    def wake(self) -> None:
        """Send the site whatever is now due to it."""

    def refuse(self, reason: str) -> None: ...


class Coordinator:
    def __init__(self, folder: StudyFolder, study: Study, graph: Graph | None) -> None:
        self.study = study
        self.links: dict[str, Link] = {}
        self.faults: dict[str, str] = {}
        self._folder = folder
        self._store = Store(folder, study)
        self._roster_stamp = self._stamp()
        self.roster = read_roster(folder)
        fresh = State(study, frozenset(self.roster.members), graph)
        self.state, saved = self._store.restore(fresh, self.roster.fingerprints)
        self.traffic = defaultdict(Traffic, saved)

        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        """Done, or failed, once there is no more to do."""
        self._timer: asyncio.TimerHandle | None = None
        self._asked = self._deadline = 0.0
        self._next_checkpoint = 0.0
        self._shown: tuple[Status, bool] | None = None
        self._written: Status | None = None
        self._reminder = Progress(_REMINDER_SECONDS)

    def receive(self, site: str, envelope: Envelope, size: int) -> None:
        """Raises ProtocolError if the message must be refused."""
        if envelope.study != self.study.digest:
            raise ProtocolError(
                "its invite holds another version of the study than the coordinator's; "
                "the study lead must invite it again, or restart `fedmtl serve`"
            )
        if not isinstance(envelope.message, Upward):
            raise ProtocolError(f"a site may not send a {type(envelope.message).__name__}")
        self.traffic[site].up += size
        self.handle(Received(site, envelope.round, envelope.message))

    def dispatch(self, site: str, number: int, message: Downward) -> bytes:
        """The bytes of a message to a site, counted as sent."""
        units = self._units if isinstance(message, Outcome) else None
        content = to_bytes(Envelope(self.study.digest, number, message, units))
        self.traffic[site].down += len(content)
        return content

    @cached_property
    def _units(self) -> Units | None:
        return typical_units(self.study, self.state.contributions.values())

    def note_refusal(self, site: str, reason: object) -> None:
        self.faults[site] = f"refused, as {reason}"
        log.warning("Refused %s: %s.", site, reason)

    def handle(self, event: Event) -> None:
        if self.ended.done():
            return
        try:
            state, effects = step(self.state, event)
            self._save(event, state, effects.save)
        except Exception as error:
            if isinstance(error, ProtocolError) and isinstance(event, Received):
                raise
            self.fail(error)
            return
        before, self.state = self.state, state
        self._tell(event, before, effects)
        self._act(effects)
        if state.phase is Phase.DELIVERING and before.phase is not Phase.DELIVERING:
            # A site that is here for its model is waited for, even if it took no part to the end.
            for site in self.links.keys() - state.awaited:
                self.handle(Received(site, 0, Hello()))

    def fail(self, error: Exception) -> None:
        if not self.ended.done():
            self.ended.set_exception(error)

    def _expire(self) -> None:
        """No deadline cuts off a message that is on its way over a slow line."""
        if any(self.links[site].in_transit for site in self.links.keys() & self.state.awaited):
            self._timer = self._loop.call_later(1, self._expire)
        else:
            self.handle(Expired())

    def _save(self, event: Event, state: State, save: Save) -> None:
        if save is Save.NOTHING:
            return
        if Save.MESSAGE in save and isinstance(event, Received):
            self._store.save_message(event, self.roster.fingerprints[event.site])
        began = time.monotonic()
        if Save.NOW in save or (Save.IN_TIME in save and began >= self._next_checkpoint):
            self._store.save_state(state, self.traffic)
            spent = time.monotonic() - began
            self._next_checkpoint = began + max(_CHECKPOINT_SECONDS, spent / _CHECKPOINT_SHARE)

    def _act(self, effects: Effects) -> None:
        for site in effects.send:
            if link := self.links.get(site):
                link.wake()
        if effects.timer is not None:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_later(effects.timer, self._expire)
            self._asked = time.time()
            self._deadline = self._asked + effects.timer
        if effects.stalled:
            self.ended.set_exception(StalledError(effects.stalled))
        elif effects.done:
            self.ended.set_result(None)

    def _tell(self, event: Event, before: State, effects: Effects) -> None:
        if effects.ignored and isinstance(event, Received):
            kind = type(event.message).__name__
            log.warning("Ignored the %s from %s: %s.", kind, event.site, effects.ignored)
        if isinstance(event, Expired) and before.awaited:
            log.warning("The deadline passed with no answer from %s.", listing(before.awaited))
        if self.state.lost is not before.lost and (lost := self.state.lost - before.lost):
            log.warning("Going on without %s.", listing(lost))

    def result(self) -> StudyResult:
        """Of a finished study. Its counts of bytes are saved, so that it can be made again."""
        self._store.save_state(self.state, self.traffic)
        return study_result(self.state, self.traffic)

    def refresh_roster(self) -> None:
        """Take up invites and revocations made since the coordinator started."""
        if (stamp := self._stamp()) == self._roster_stamp:
            return
        before, self.roster, self._roster_stamp = self.roster, read_roster(self._folder), stamp
        revoked = frozenset(dict(before.fingerprints.items() - self.roster.fingerprints.items()))
        for site in revoked & self.links.keys():
            self.links.pop(site).refuse("its invite has been revoked")
        invited = frozenset(self.roster.members)
        self.handle(RosterChanged(invited, rekeyed=revoked & invited))

    def _stamp(self) -> tuple[int, int] | None:
        if not self._folder.roster.exists():
            return None
        found = self._folder.roster.stat()
        return found.st_ino, found.st_mtime_ns

    def show_status(self) -> None:
        """Log where the study stands if that has changed, or now and then if it has not."""
        status = describe(self.state, self.links, self.faults, self._deadline)
        if status != self._written:
            # Windows refuses while anything has the file open. The next tick tries again.
            with suppress(PermissionError):
                write_whole(self._folder.status, status.model_dump_json(indent=2), vital=False)
                self._written = status
        line = f"{status.headline}."
        left = self._deadline - time.time()
        brisk = self.state.phase is not Phase.COLLECTING and time.time() < self._asked + 1
        waiting = bool(status.awaited) and not brisk and not self.ended.done()
        if waiting:
            line += f" Waiting up to {duration(max(left, 0))} for {status.waiting_for()}."
        if (status, waiting) != self._shown:
            self._shown, self._reminder = (status, waiting), Progress(_REMINDER_SECONDS)
        self._reminder.report(line)
