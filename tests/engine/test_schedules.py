"""The real driver, store, sessions and journals, under random breaks, repeats, delays and restarts.

Only the streams between them are made up.
"""

import asyncio
import os
import random
import shutil
from collections import deque
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.transport.journal import open_journal
from fedmtl_client.transport.session import Session
from fedmtl_client.transport.site import Site
from fedmtl_common.methods.sealed import MaskedSums
from fedmtl_common.protocol.address import Address
from fedmtl_common.protocol.messages import Hello
from fedmtl_common.protocol.wire import from_bytes
from fedmtl_common.study.toml import render_study
from fedmtl_server.engine.state import Expired, Phase, Started
from fedmtl_server.storage.folder import StudyFolder
from fedmtl_server.storage.roster import invite_sites
from fedmtl_server.transport import driver
from tests.studies import SITES, small_rows, small_study

ROWS = small_rows(24)
POLICY = Policy(allow_hinge=False, allow_logistic=False)
PATIENT = {"lost_seconds": 1e9}
STUDIES = {
    "fusion": small_study(schedule=PATIENT),
    "fusion-sealed": small_study("fusion-sealed", schedule=PATIENT),
    "mocha": small_study("mocha", lam=0.01, tol=1e-6, schedule=PATIENT),
}
SCHEDULES = {"fusion": 850, "fusion-sealed": 50, "mocha": 100}
# Faults stop within this many events, and the study must then end within ten times as many.
EVENTS = 300


class Stream:
    """The coordinator's link to a site. Each way, messages arrive in order or not at all."""

    in_transit = False

    def __init__(self, coordinator, site):
        self.coordinator, self.site = coordinator, site
        self.up, self.down, self.called = deque(), deque(), False

    def wake(self):
        state, dispatch = self.coordinator.state, self.coordinator.dispatch
        if not self.called:
            self.called = True
            self.down.append(dispatch(self.site, 0, state.call(self.site)))
        if (due := state.due(self.site)) is not None:
            self.down.append(dispatch(self.site, state.round, due))


class World:
    def __init__(self, study, root, seed):
        self.study, self.root, self.random = study, root, random.Random(seed)
        self.folder = StudyFolder(root / "study")
        self.sessions, self.open, self.streams, self.fits = {}, {}, {}, {}
        self.strays, self.masked, self.now = [], {}, 0.0
        for name in SITES:
            self.start_site(name)

    def start_site(self, name):
        self.open.pop(name, ExitStack()).close()
        secret = name.encode() * self.study.method.record.needs_every_site
        site = Site(name, self.study, ROWS[name], POLICY, secret)
        self.open[name] = stack = ExitStack()
        journal = stack.enter_context(open_journal(self.root / name, site, "", "", resend=False))

        def save_model(envelope):
            self.fits[name] = site.finish(envelope.message)

        self.sessions[name] = Session(site, journal, save_model)

    def start_coordinator(self):
        self.coordinator = driver.Coordinator(self.folder, self.study, None)
        self.coordinator.handle(Started())
        self.streams, self.strays = {}, []
        for name in SITES:
            self.dial(name)

    def dial(self, name):
        """What was on its way up the broken stream is lost, or comes at any time."""
        if broken := self.streams.get(name):
            self.strays += [(name, sent) for sent in broken.up if self.random.random() < 0.5]
        self.streams[name] = self.coordinator.links[name] = Stream(self.coordinator, name)
        self.hear(name, self.sessions[name].journal.record(0, Hello()))

    def hear(self, name, content):
        self.coordinator.receive(name, from_bytes(content, name, "the test"), len(content))

    def deliver(self, stream, queue, repeat):
        content = queue[0] if repeat else queue.popleft()
        if queue is stream.up:
            self.hear(stream.site, content)
        elif (answer := self.sessions[stream.site].respond(content)) is not None:
            stream.up.append(answer)
            sent = from_bytes(answer, stream.site, "the test").message
            if isinstance(sent, MaskedSums) and sent.words:
                first = self.masked.setdefault((stream.site, sent.query), sent.words)
                assert sent.words == first, "one mask covered two answers"

    def move(self, trouble):
        self.now += 0.02
        fault, name = self.random.random() / trouble if trouble else 1, self.random.choice(SITES)
        busy = [(s, queue) for s in self.streams.values() for queue in (s.up, s.down) if queue]
        if fault < 0.05:
            self.start_coordinator()
        elif fault < 0.15:
            self.start_site(name)
            self.dial(name)
        elif fault < 0.35:
            self.dial(name)
        elif fault < 0.55 and self.strays:
            self.hear(*self.strays.pop(self.random.randrange(len(self.strays))))
        elif self.coordinator.state.phase is Phase.RUNNING and (fault < 0.7 or not busy):
            self.coordinator.handle(Expired())
        elif busy:
            self.deliver(*self.random.choice(busy), repeat=fault < 1)
        else:
            self.coordinator.handle(Expired())

    def play(self):
        trouble, calm_from = self.random.uniform(0.05, 0.4), self.random.randrange(EVENTS)
        self.start_coordinator()
        for events in range(calm_from + 10 * EVENTS):
            if self.coordinator.ended.done():
                return self.coordinator.ended.result()
            self.move(trouble if events < calm_from else 0)
        pytest.fail("the study never ended")


@cache
def undisturbed(method):
    return run_study(STUDIES[method], ROWS, POLICY).fits


@pytest.mark.parametrize(
    ("method", "first_seed"),
    [
        pytest.param(method, first, marks=[pytest.mark.slow] if first else [])
        for method, total in SCHEDULES.items()
        for first in range(0, total, 50)
    ],
)
def test_every_schedule_ends_at_the_same_model(method, first_seed, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # No process really dies.
    invited = StudyFolder(tmp_path)
    invited.study_file.write_text(render_study(STUDIES[method], {}))
    invite_sites(invited, SITES, Address("127.0.0.1", 1))

    async def play(seed):
        world = World(STUDIES[method], tmp_path / str(seed), seed)
        clock = SimpleNamespace(monotonic=lambda: world.now, time=lambda: world.now)
        monkeypatch.setattr(driver, "time", clock)
        world.folder.roster.parent.mkdir(parents=True)
        shutil.copy(invited.roster, world.folder.roster)
        try:
            world.play()
        finally:
            for stack in world.open.values():
                stack.close()
        return world

    for seed in range(first_seed, first_seed + 50):
        world = asyncio.run(play(seed))
        for name, expected in undisturbed(method).items():
            np.testing.assert_allclose(
                world.fits[name].coefficients,
                expected.coefficients,
                rtol=0,
                atol=0.01 if method == "mocha" else 0,
                err_msg=f"seed {seed}",
            )
        if method == "mocha":
            assert 0 <= world.coordinator.state.finished.findings().history[-1].gap <= 1e-6
        assert bool(world.masked) == (method == "fusion-sealed")
