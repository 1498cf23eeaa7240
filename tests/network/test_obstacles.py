"""A connection's fault is named at once, and what can pass is tried again."""

import os
import shutil
import threading
from datetime import datetime, timedelta

import pytest

from fedmtl.demo.run import free_port
from fedmtl.joining import Participant
from fedmtl_common.protocol import certificates
from fedmtl_common.protocol.address import Address
from fedmtl_server.storage.roster import invite_sites
from tests.network.lines import Line, answer_http, server
from tests.processes import until
from tests.studies import small_rows, small_study


@pytest.fixture
def deployment(deploy):
    return deploy(small_study(), small_rows())


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [(407, 1, "wants a user and password"), (403, 1, "allow CONNECT"), (503, 75, "cannot reach")],
)
def test_a_proxys_answer_is_named_and_its_scheme_is_optional(
    cli, deployment, monkeypatch, status, code, words
):
    invite_sites(deployment.folder, ["east"], Address("study.localhost", free_port()))
    requests = []
    with server(lambda connection: requests.append(answer_http(connection, status))) as port:
        monkeypatch.setenv("https_proxy", f"me:hush@127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        said = cli(*deployment.join_arguments("east", "--wait", 0), code=code).err
    assert words in said
    assert "hush" not in said
    assert requests[0].startswith(b"CONNECT study.localhost:")


def test_a_balancers_503_is_named_even_when_quiet_and_waited_out(deployment):
    line, ready = Line(deployment.address.port), []
    with server(lambda near: line(near) if ready else answer_http(near, 503)) as port:
        invite_sites(deployment.folder, ["east"], Address("127.0.0.1", port))
        deployment.join("east", "--quiet").says("as a load balancer does")
        coordinator = deployment.serve("--listen", deployment.address)
        ready.append(True)
        coordinator.says("1 of 4 sites have answered")


def test_a_clock_that_is_behind_is_named_at_either_end(cli, deploy, monkeypatch):
    class NextWeek(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=7)

    with monkeypatch.context() as patch:
        patch.setattr(certificates, "datetime", NextWeek)
        deployment = deploy(small_study(), small_rows())
    assert "put the clock right" in cli("serve", deployment.folder.path, code=1).err

    program = (
        "from datetime import *; from fedmtl_common.protocol import certificates as c\n"
        "c.datetime = type('Later', (), {'now': lambda z: datetime.now(z) + timedelta(7)})\n"
    )
    (deployment.root / "sitecustomize.py").write_text(program)
    path = os.pathsep.join([str(deployment.root), os.environ.get("PYTHONPATH", "")])
    deployment.serve(env=os.environ | {"PYTHONPATH": path}).says("Listening")
    assert (
        "this machine's clock" in cli(*deployment.join_arguments("east", "--wait", 0), code=75).err
    )


def test_names_are_looked_up_by_the_system(deployment):
    """Only the system's resolver knows this short form of 127.0.0.1."""
    invite_sites(deployment.folder, ["east"], Address("127.1", free_port()))
    plain = {key: value for key, value in os.environ.items() if not key.startswith("GRPC_")}
    site = deployment.join("east", "--wait", 0, env=plain | {"no_proxy": "127.1"})
    assert "ipv4:127.0.0.1" in site.ends(75)


def test_a_site_waits_to_give_its_receipt_to_a_replaced_coordinator(cli, deployment, monkeypatch):
    for site in ("north", "south", "west"):
        cli(*deployment.join_arguments(site, "--offline"))
        shutil.move(deployment.out(site) / f"{site}.upload", deployment.root)
    coordinator = deployment.serve("--uploads", deployment.root).says("Listening")
    save_model = Participant._finish

    def save_as_the_coordinator_dies(*arguments):
        until(lambda: "Delivering: 3" in coordinator.output)
        coordinator.kill()
        save_model(*arguments)
        replacement.start()

    started = []
    replacement = threading.Timer(6, lambda: started.append(deployment.serve()))
    monkeypatch.setattr(Participant, "_finish", save_as_the_coordinator_dies)
    assert "Waiting a little" in cli(*deployment.join_arguments("east")).err
    assert "Finished: 4 of 4" in started[0].ends()
