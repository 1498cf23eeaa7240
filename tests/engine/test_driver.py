"""What the driver adds to the engine."""

import asyncio
from types import SimpleNamespace

from fedmtl_client.privacy.policy import Policy
from fedmtl_client.transport.site import Site
from fedmtl_common.protocol.messages import Abstention, Receipt
from fedmtl_server.engine.state import Phase, Received, Started
from fedmtl_server.transport.driver import Coordinator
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
