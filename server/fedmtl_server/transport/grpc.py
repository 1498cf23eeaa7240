"""The gRPC service: one long-lived stream for each site, over mutual TLS."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from fedmtl_common.arrays import require
from fedmtl_common.errors import FedmtlError, ProtocolError, StalledError
from fedmtl_common.protocol.address import Address
from fedmtl_common.protocol.certificates import issue_coordinator
from fedmtl_common.protocol.link import LINK_OPTIONS, Pieces, message_limit
from fedmtl_common.protocol.messages import Downward, Hello, Receipt
from fedmtl_common.protocol.wire import from_bytes
from fedmtl_proto import fedmtl_pb2 as pb
from fedmtl_server.transport.driver import Coordinator

log = logging.getLogger("fedmtl")

Context = grpc.aio.ServicerContext[bytes, bytes]
Code = grpc.StatusCode

_HELLO_SECONDS = 60
_GRACE_SECONDS = 2
# By default two servers would silently share a port.
_OWN_PORT = ("grpc.so_reuseport", 0)


class _Stream:
    """One site's connection. Its reader feeds the coordinator; its writer sends what is due."""

    def __init__(self, coordinator: Coordinator, site: str, context: Context) -> None:
        self.process = 0
        self.ending: tuple[Code, str] | None = None
        self._coordinator, self._site = coordinator, site
        self._pieces = Pieces(context.read, context.write, message_limit(coordinator.study, 1))
        self._woken = asyncio.Event()

    @property
    def in_transit(self) -> bool:
        return self._pieces.in_transit

    def wake(self) -> None:
        self._woken.set()

    def refuse(self, reason: str, code: Code = Code.PERMISSION_DENIED) -> None:
        self._coordinator.note_refusal(self._site, reason)
        self.end(code, reason)

    def end(self, code: Code, reason: str = "") -> None:
        self.ending = self.ending or (code, reason)
        self._pieces.closed = True
        self.wake()

    async def read(self) -> None:
        coordinator, site = self._coordinator, self._site
        try:
            # Not `wait_for`, which can swallow a cancellation and so enrol a stream that has ended.
            async with asyncio.timeout(_HELLO_SECONDS):
                content = await self._pieces.receive()
            greeted, sender = False, f"the site {site}"
            while content and not self.ending:
                envelope = from_bytes(content, sender, "the coordinator")
                message = envelope.message
                require(isinstance(message, Hello) != greeted, "a stream has one Hello, first")
                if isinstance(message, Hello) and not self._take_place(message):
                    break
                greeted = True
                coordinator.receive(site, envelope, len(content))
                if isinstance(message, Receipt):
                    self.end(Code.OK)
                    break
                content = await self._pieces.receive()
        except ProtocolError as error:
            self.refuse(str(error), Code.INVALID_ARGUMENT)
        except (TimeoutError, grpc.aio.BaseError):
            pass  # The site went away. It will dial again.
        except MemoryError as error:
            coordinator.fail(error)
        finally:
            self.end(Code.UNAVAILABLE, "the stream has ended")

    def _take_place(self, hello: Hello) -> bool:
        """A process may replace its own broken stream, but never another's live one."""
        self.process = hello.process
        earlier = self._coordinator.links.get(self._site)
        if isinstance(earlier, _Stream) and not earlier.ending:
            if earlier.process != hello.process:
                log.warning("Refused a second process with the invite of %s.", self._site)
                self.end(Code.ALREADY_EXISTS, "another process is using this invite")
                return False
            earlier.end(Code.UNAVAILABLE, "the site has dialled again")
        self._coordinator.links[self._site] = self
        self._coordinator.faults.pop(self._site, None)
        return True

    async def write(self) -> None:
        """Until the stream ends. Only the latest work is sent to a site that has fallen behind."""
        called, sent = False, None
        while await self._woken.wait() and not self.ending:
            self._woken.clear()
            if not called:
                called = True
                await self._send(0, self._coordinator.state.call(self._site))
            state = self._coordinator.state
            if (state.phase, state.round) != sent and (due := state.due(self._site)) is not None:
                sent = (state.phase, state.round)
                await self._send(state.round, due)

    async def _send(self, number: int, message: Downward) -> None:
        await self._pieces.send(self._coordinator.dispatch(self._site, number, message))


class _Service:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._streams: set[_Stream] = set()

    async def join(self, _: object, context: Context) -> None:
        coordinator = self._coordinator
        coordinator.refresh_roster()
        peer = {key: next(iter(values)) for key, values in context.auth_context().items()}
        site = coordinator.roster.holder(peer["x509_pem_cert"])
        if site is None:
            log.warning("Refused a revoked certificate of %r.", peer["x509_common_name"].decode())
            await context.abort(Code.PERMISSION_DENIED, "its invite has been revoked or replaced")
        stream = _Stream(coordinator, site, context)
        self._streams.add(stream)
        reader = asyncio.create_task(stream.read())
        try:
            await stream.write()
        except grpc.aio.BaseError:
            pass  # The site went away in the middle of a write. It will dial again.
        except MemoryError as error:
            coordinator.fail(error)
        finally:
            reader.cancel()
            self._streams.remove(stream)
            if coordinator.links.get(site) is stream:
                del coordinator.links[site]
        code, reason = stream.ending or (Code.UNAVAILABLE, "")
        context.set_code(code)
        context.set_details(reason)

    def end_streams(self, code: Code, reason: str) -> None:
        for stream in self._streams:
            stream.end(code, reason)


@asynccontextmanager
async def listening(coordinator: Coordinator, address: Address) -> AsyncIterator[None]:
    """Serve the study at `address`."""
    service = _Service(coordinator)
    name = pb.DESCRIPTOR.services_by_name["Coordinator"].full_name
    # With no serialisers, gRPC hands over bytes: a damaged message is then ours to refuse.
    handlers: Any = {"Join": grpc.stream_stream_rpc_method_handler(service.join)}
    # Twice the limit, so that we can still name the site whose message is oversized.
    limit = ("grpc.max_receive_message_length", message_limit(coordinator.study, 2))
    server = grpc.aio.server(options=[_OWN_PORT, limit, *LINK_OPTIONS])
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    with _binding(address):
        server.add_secure_port(str(address), _credentials(coordinator))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
    await server.start()
    try:
        yield
    except StalledError:
        # The full reason names sites, which is for the lead alone. In a pause the sites redial.
        if not coordinator.state.paused:
            service.end_streams(Code.FAILED_PRECONDITION, "Too few sites are taking part.")
        raise
    finally:
        service.end_streams(Code.UNAVAILABLE, "the coordinator is stopping")
        await server.stop(_GRACE_SECONDS)


@contextmanager
def health_check(address: Address) -> Iterator[None]:
    """gRPC's health check alone, for a probe with no certificate. It answers during a long fit."""
    server = grpc.server(ThreadPoolExecutor(1), options=[_OWN_PORT])
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    with _binding(address):
        server.add_insecure_port(str(address))
    server.start()
    try:
        yield
    finally:
        server.stop(None)


@contextmanager
def _binding(address: Address) -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        raise FedmtlError(
            f"cannot listen on {address}: another program has that port, or the address is not "
            "this machine's; stop the other program, or choose another with --listen HOST:PORT"
        ) from None


def _credentials(coordinator: Coordinator) -> grpc.ServerCredentials:
    authority = coordinator.roster.authority
    identity = issue_coordinator(authority, coordinator.roster.addresses)
    return grpc.ssl_server_credentials(
        [(identity.key.encode(), identity.certificate.encode())],
        root_certificates=authority.certificate.encode(),
        require_client_auth=True,
    )
