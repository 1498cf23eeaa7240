"""Short scripted runs of the round engine."""

from dataclasses import replace

import numpy as np
import pytest

from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.transport.site import Site
from fedmtl_common.errors import ProtocolError, StalledError
from fedmtl_common.protocol.messages import Abstention, Hello, Receipt
from fedmtl_server.engine.state import Expired, Phase, Received, RosterChanged, Save, Started, State
from fedmtl_server.engine.step import step
from fedmtl_server.results import study_result
from tests.studies import SITES, small_rows, small_study

EAST, NORTH, SOUTH, WEST = SITES
ROUNDS = {"lam": 0.01, "schedule": {"round_seconds": 1, "lost_seconds": 3}}


class Script:
    def __init__(self, study):
        self.sites = {
            name: Site(name, study, rows, Policy()) for name, rows in small_rows().items()
        }
        self.state = State(study, frozenset(SITES))
        self.event(Started())

    def event(self, event):
        self.state, effects = step(self.state, event)
        return effects

    def send(self, site, message, number=None):
        return self.event(Received(site, self.state.round if number is None else number, message))

    def upload(self, *sites):
        return [self.send(site, self.sites[site].upload) for site in sites][-1]

    def answer(self, *sites):
        tasks = self.state.tasks
        return [self.send(site, self.sites[site].answer(tasks[site])) for site in sites][-1]

    def finish_rounds(self):
        while self.state.phase is Phase.RUNNING:
            self.answer(*self.state.tasks)
        return study_result(self.state, {})


def test_collection_closes_when_all_have_answered_and_saves_before_sending():
    script = Script(small_study())
    assert script.upload(EAST, NORTH, SOUTH).save is Save.MESSAGE
    assert script.state.due(EAST) is None
    effects = script.send(WEST, Abstention())
    assert Save.NOW in effects.save
    assert effects.send == set(SITES)
    assert [script.send(site, Receipt()).done for site in SITES] == [False, False, False, True]


def test_the_deadline_closes_with_a_quorum_and_a_late_site_still_gets_an_outcome():
    script = Script(small_study())
    script.upload(EAST, NORTH, SOUTH)
    script.event(Expired())
    assert script.state.awaited == {EAST, NORTH, SOUTH}
    assert "no upload from west" in study_result(script.state, {}).warnings[-1]
    assert script.upload(WEST).ignored
    assert script.send(WEST, Hello()).send == {WEST}
    assert WEST in script.state.awaited
    assert WEST not in script.state.contributions
    assert script.state.due(WEST) is not None


def test_an_abstention_does_not_count_toward_the_quorum():
    script = Script(small_study("mocha"))
    script.upload(EAST, NORTH)
    script.send(SOUTH, Abstention())
    stalled = script.event(Expired()).stalled
    for words in ("2 sites shared", "from west", "leave south"):
        assert words in stalled


def test_a_revoked_site_is_not_awaited_and_its_upload_is_dropped():
    script = Script(small_study())
    script.upload(EAST, NORTH, WEST)
    script.event(RosterChanged(frozenset(SITES) - {WEST}))
    script.upload(SOUTH)
    assert script.state.finished.findings().sites == (EAST, NORTH, SOUTH)
    with pytest.raises(ProtocolError, match="not invited"):
        script.send(WEST, Hello())


@pytest.mark.parametrize("method", ["fusion", "fusion-paper", "mocha"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1.0])
def test_impossible_variances_are_refused(method, value):
    script = Script(small_study(method))
    upload = script.sites[EAST].upload
    moments = replace(upload.moments, variance=np.full_like(upload.moments.variance, value))
    with pytest.raises(ProtocolError, match="variances"):
        script.send(EAST, replace(upload, moments=moments))


def test_an_impossible_weight_or_vector_is_refused():
    script = Script(small_study("mocha", **ROUNDS))
    with pytest.raises(ProtocolError, match="sum of the weights"):
        script.send(EAST, replace(script.sites[EAST].upload, weight=1e12))
    script.upload(*SITES)
    update = script.sites[EAST].answer(script.state.tasks[EAST])
    with pytest.raises(ProtocolError, match="impossibly large"):
        script.send(EAST, replace(update, change=update.change * 1e50))


@pytest.mark.parametrize("method", ["fusion", "fusion-paper", "mocha"])
def test_a_column_in_wild_units_does_not_set_the_common_scale(method):
    rows = small_rows()
    rows[WEST][0].values[:, 1] *= 1_000
    run = run_study(small_study(method), rows)
    assert run.result.findings.scale.spread[2] == pytest.approx(4 / 12**0.5, rel=0.15)


def test_a_cap_that_breaks_the_quorum_is_named():
    with pytest.raises(StalledError, match="max_rounds of the disclosure policy"):
        run_study(small_study("mocha"), small_rows(), Policy(max_rounds=2))


def test_a_message_out_of_place_is_refused():
    script = Script(small_study())
    for message in (Receipt(), Script(small_study("mocha")).sites[EAST].upload):
        with pytest.raises(ProtocolError, match="no place"):
            script.send(EAST, message)


def test_an_update_is_applied_at_most_once():
    script = Script(small_study("mocha", **ROUNDS))
    script.upload(*SITES)
    update = script.sites[EAST].answer(script.state.tasks[EAST])
    assert not script.send(EAST, update).ignored
    assert script.send(EAST, update).ignored
    script.answer(NORTH, SOUTH, WEST)
    before = script.state
    assert script.send(EAST, update, number=1).ignored
    assert script.state is before


def test_a_silent_site_is_left_out_and_the_result_says_so():
    script = Script(small_study("mocha", **ROUNDS))
    script.upload(*SITES)
    for _ in range(3):
        assert not script.state.lost
        script.answer(*script.state.awaited - {WEST})
        script.event(Expired())
    assert script.state.lost == {WEST}
    result = script.finish_rounds()
    assert result.findings.history[-1].gap <= 1e-3
    assert "west left during the run. The model and its gap cover the other 3" in result.warnings[0]
    assert WEST not in script.state.awaited


def test_a_policy_cap_on_rounds_withdraws_the_site():
    script = Script(small_study("mocha", **ROUNDS))
    script.sites[WEST].policy = Policy(max_rounds=2)
    script.upload(*SITES)
    script.finish_rounds()
    assert script.state.lost == {WEST}
    assert script.sites[WEST].rounds_answered == 2


def test_losing_the_quorum_stalls_without_losing_anyone():
    script = Script(small_study("mocha", **ROUNDS))
    script.upload(*SITES)
    assert [bool(script.event(Expired()).stalled) for _ in range(3)] == [False, False, True]
    assert not script.state.lost


def test_a_site_unlike_the_rest_is_named_in_the_warnings():
    rows = small_rows(sites=[f"site {number}" for number in range(12)])
    rows["site 3"][0].target[:] *= -8
    assert any(
        "unlike the other sites: site 3." in w
        for w in run_study(small_study(), rows).result.warnings
    )


def test_a_sealed_study_waits_for_a_silent_site_and_begins_again_without_a_revoked_one():
    script = Script(small_study("fusion-sealed", schedule=ROUNDS["schedule"]))
    script.upload(*SITES)
    script.answer(*SITES)
    first = script.state.running.groundwork
    script.answer(EAST, NORTH, SOUTH)
    assert not script.event(Expired()).stalled
    assert script.state.awaited == {WEST}
    script.event(Expired())
    assert "No answer comes from west" in script.event(Expired()).stalled
    assert Save.NOW in script.event(RosterChanged(frozenset(SITES) - {WEST})).save
    again = script.state.running
    assert (again.groundwork.sites, again.groundwork.units, again.partial) == (3, None, b"")
    assert again.groundwork.fingerprint != first.fingerprint
    assert script.finish_rounds().findings.pooled.rows == 180
