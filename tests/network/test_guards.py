"""What the coordinator refuses, tried with a bare gRPC client on a coordinator of our own."""

import queue
import shutil
import socket
from contextlib import contextmanager
from dataclasses import replace

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fedmtl.demo.run import free_port
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.transport.site import Site
from fedmtl_common.protocol.invite import read_invite
from fedmtl_common.protocol.link import message_limit
from fedmtl_common.protocol.messages import Call, Envelope, Hello
from fedmtl_common.protocol.wire import from_bytes, to_bytes
from fedmtl_server.storage.roster import invite_sites
from tests.processes import assert_as_in_process, until
from tests.studies import SITES, small_batch, small_rows, small_study, write_table

EAST, NORTH, SOUTH, WEST = SITES
Code = grpc.StatusCode


@contextmanager
def stream(invite, identity):
    """(send, replies) on a stream to the invite's address."""
    keys = (identity.key.encode(), identity.certificate.encode()) if identity else ()
    credentials = grpc.ssl_channel_credentials(invite.authority.encode(), *keys)
    outbox = queue.Queue()

    def send(message):
        raw = isinstance(message, bytes)
        outbox.put(message if raw else to_bytes(Envelope(invite.study.digest, 0, message)))

    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.secure_channel(invite.address, credentials, options) as channel:
        join = channel.stream_stream("/fedmtl.Coordinator/Join")
        try:
            yield send, join(iter(outbox.get, None), timeout=60)
        finally:
            outbox.put(None)


def refusal(invite, identity, *messages):
    with stream(invite, identity) as (send, replies), pytest.raises(grpc.RpcError) as caught:
        for message in messages:
            send(message)
        for content in replies:
            assert isinstance(from_bytes(content, "a", "b").message, Call)
    return caught.value.code(), caught.value.details()


def test_bad_messages_are_refused_by_name_and_reach_no_model(deploy):
    deployment = deploy(small_study(), small_rows())
    coordinator = deployment.serve().says("Listening")
    invite = read_invite(deployment.folder.invite(WEST))
    good = Site(WEST, invite.study, deployment.rows[WEST], Policy()).upload
    cases = {
        "impossible value": replace(good, estimate=good.estimate * np.nan),
        "variances": replace(good, variances=-good.variances),
        "shape": replace(good, directions=good.directions[:, 1:]),
        "oversized": bytes(message_limit(invite.study, 1) + 1),
        "damaged": b"\xff\xff\xff",
        "may not send a Call": Call(collecting=True),
        "one Hello": Hello(),
        "another version of the study": to_bytes(Envelope(b"other", 0, good)),
    }
    for reason, message in cases.items():
        code, details = refusal(invite, invite.identity, Hello(), message)
        assert (code, reason in details) == (Code.INVALID_ARGUMENT, True), details
        coordinator.says(f"Refused west: {details}")
    code, _ = refusal(invite, invite.identity, Hello(), bytes(10**7))
    assert code is Code.RESOURCE_EXHAUSTED
    for process in [*map(deployment.join, SITES), coordinator]:
        process.ends()
    assert_as_in_process(deployment)


def test_only_an_invited_certificate_is_heard(deploy, cli):
    deployment, other = deploy(small_study(), small_rows()), deploy(small_study(), small_rows())
    coordinator = deployment.serve().says("Listening")
    invite = read_invite(deployment.folder.invite(WEST))
    for identity in (None, read_invite(other.folder.invite(WEST)).identity):
        assert refusal(invite, identity, Hello())[0] is Code.UNAVAILABLE

    invite_sites(other.folder, [WEST], deployment.address)
    assert "not the coordinator of this invite's study" in other.join(WEST).ends(1)

    west = deployment.join(WEST).says("Answered")
    cli("revoke", deployment.folder.path, WEST)
    assert "revoked" in west.ends(1)
    assert refusal(invite, invite.identity, Hello())[0] is Code.PERMISSION_DENIED
    for process in [*map(deployment.join, SITES[:3]), coordinator]:
        assert "PRIVATE KEY" not in process.ends()
    assert_as_in_process(deployment, rows={site: deployment.rows[site] for site in SITES[:3]})


@pytest.mark.parametrize("while_serving", [True, False])
def test_an_upload_made_with_a_revoked_key_never_comes_back(deploy, cli, while_serving):
    deployment = deploy(small_study(), small_rows())
    write_table(deployment.table(WEST), {WEST: [small_batch(9)]})
    coordinator, impostor = deployment.serve(), deployment.join(WEST, out=deployment.root / "other")
    coordinator.says("1 of 4 sites have answered")
    impostor.kill()
    write_table(deployment.table(WEST), {WEST: deployment.rows[WEST]})
    if not while_serving:
        coordinator.kill()
    cli("revoke", deployment.folder.path, WEST)
    cli("invite", deployment.folder.path, WEST, "--address", deployment.address)
    coordinator = coordinator if while_serving else deployment.serve()
    others = list(map(deployment.join, SITES[:3]))
    until(lambda: "for west (no upload yet" in cli("status", deployment.folder.path).out)
    for process in [deployment.join(WEST), *others, coordinator]:
        process.ends()
    assert_as_in_process(deployment)


def test_a_second_process_cannot_take_a_sites_place(deploy, cli):
    deployment = deploy(small_study(), small_rows())
    coordinator = deployment.serve()
    first = deployment.join(WEST).says("Answered")
    assert "another site process is" in cli(*deployment.join_arguments(WEST), code=75).err
    second = deployment.join(WEST, "--wait", 1, out=deployment.root / "second")
    assert "another process is using this invite" in second.ends(75)
    for process in [*map(deployment.join, SITES[:3]), first, coordinator]:
        process.ends()
    assert_as_in_process(deployment)


def test_a_second_coordinator_fails_at_once_and_the_first_stays_healthy(deploy):
    deployment, port = deploy(small_study(), small_rows()), free_port()
    deployment.serve("--health-port", port).says("Collecting")
    assert "another coordinator is already using" in deployment.serve().ends(75)
    copy = shutil.copytree(deployment.folder.path, deployment.root / "copy")
    assert "another program has that port" in deployment.start("serve", copy).ends(1)
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(), timeout=30
        )
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_serve_writes_nothing_in_the_study_when_given_another_folder(deploy, cli):
    deployment, port = deploy(small_study(), small_rows()), free_port()
    study, out = deployment.folder.path, deployment.root / "volume"
    before = set(study.rglob("*"))
    deployment.serve("--out", out, "--health-port", f"127.0.0.2:{port}").says("Collecting")
    assert "Waiting up to" in cli("status", study, "--out", out).out
    socket.create_connection(("127.0.0.2", port)).close()
    assert set(study.rglob("*")) == before


def test_a_message_too_large_for_the_coordinators_memory_ends_in_words(deploy, cli, monkeypatch):
    deployment = deploy(small_study(), small_rows())
    monkeypatch.setattr("fedmtl_server.transport.grpc.from_bytes", lambda *_: np.empty(2**50))
    deployment.join(EAST)
    said = cli("serve", deployment.folder.path, code=1).err
    assert "out of memory" in said
    assert "Traceback" not in said


def test_an_amendment_needs_new_invites_and_keeps_the_finished_run(deploy, cli):
    deployment = deploy(small_study(), small_rows())
    deployment.run()
    before = read_invite(deployment.folder.invite(EAST))
    deployment.amend(small_study("fusion-paper"))
    assert "--restart" in deployment.serve().ends(1)
    assert "invites of east, north, south and west" in deployment.serve("--restart").ends(1)
    assert (deployment.folder.path / "archive/1/results/report.html").exists()
    cli("invite", deployment.folder.path, *SITES, "--address", deployment.address)
    assert read_invite(deployment.folder.invite(EAST)).identity == before.identity
    assert "second upload" in cli(*deployment.join_arguments(EAST), code=1).err
