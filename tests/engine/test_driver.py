"""What the driver and its streams add to the engine."""

import asyncio
from types import SimpleNamespace

import pytest

from fedmtl_client.privacy.policy import Policy
from fedmtl_client.transport.site import Site
from fedmtl_common.protocol.invite import read_invite
from fedmtl_common.protocol.messages import Abstention, Envelope, Hello, Receipt
from fedmtl_common.protocol.wire import to_bytes
from fedmtl_server.engine.state import Phase, Received, Started
from fedmtl_server.transport.driver import Coordinator
from fedmtl_server.transport.grpc import _Service
from tests.processes import Deployment
from tests.studies import SITES, small_rows, small_study


def test_the_coordinator_stays_for_a_site_that_withdrew_and_is_still_connected(tmp_path):
    study, rows, (leaver, *others) = small_study("mocha"), small_rows(), SITES
    sites = {name: Site(name, study, rows[name], Policy()) for name in SITES}

    async def play():
        coordinator = Coordinator(Deployment(tmp_path, study, rows).folder, study, None)
        coordinator.links |= dict.fromkeys(SITES, SimpleNamespace(wake=lambda: None))

        def send(site, message):
            coordinator.handle(Received(site, coordinator.state.round, message))

        coordinator.handle(Started())
        for name, site in sites.items():
            send(name, site.upload)
        while coordinator.state.phase is Phase.RUNNING:
            for name, task in coordinator.state.tasks.items():
                send(name, Abstention() if name == leaver else sites[name].answer(task))
        for name in others:
            send(name, Receipt())
        assert not coordinator.ended.done()
        send(leaver, Receipt())
        assert coordinator.ended.result() is None

    asyncio.run(play())


@pytest.mark.parametrize("turns", range(8))
def test_a_site_that_dies_as_its_hello_arrives_does_not_keep_its_place(tmp_path, turns):
    study, site = small_study(), SITES[0]
    folder = Deployment(tmp_path, study, small_rows()).folder
    certificate = read_invite(folder.invite(site)).identity.certificate.encode()

    async def pass_turns(count):
        for _ in range(count):
            await asyncio.sleep(0)

    async def play():
        coordinator, frames = Coordinator(folder, study, None), asyncio.Queue()
        context = SimpleNamespace(
            auth_context=lambda: {"x509_pem_cert": [certificate]},
            read=frames.get,
            write=asyncio.Queue().put,
        )
        handler = asyncio.create_task(_Service(coordinator).join(None, context))
        await pass_turns(10)
        frames.put_nowait(to_bytes(Envelope(study.digest, 0, Hello(1))))
        await pass_turns(turns)
        assert turns < 7 or site in coordinator.links
        handler.cancel()  # As gRPC does when the connection breaks.
        await pass_turns(10)
        assert site not in coordinator.links

    asyncio.run(play())
