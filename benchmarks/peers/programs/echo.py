"""Rounds with no content: the coordinator sends bytes to every site and waits to get them back.

echo.py serve KEYS ADDRESS ROUNDS_FILE SITES SIZE
echo.py join KEYS ADDRESS SITE...
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import grpc


class Rounds:
    """Every stream waits at one barrier, so a round makes no new task."""

    def __init__(self, file: Path, sites: int, size: int) -> None:
        self._file, self._payload = file.open("ab", buffering=0), os.urandom(8 * size)
        self._everyone = asyncio.Barrier(sites)

    async def stream(self, _: object, context: grpc.aio.ServicerContext[bytes, bytes]) -> None:
        while True:
            if await self._everyone.wait() == 0:
                self._file.write(b"\n")
            await context.write(self._payload)
            if await context.read() != self._payload:
                sys.exit("A site sent back other bytes.")


def credentials(keys: Path, name: str) -> list[bytes]:
    return [(keys / file).read_bytes() for file in ("authority.pem", f"{name}.key", f"{name}.pem")]


async def serve(keys: Path, address: str, file: str, sites: str, size: str) -> None:
    authority, key, certificate = credentials(keys, "coordinator")
    rounds = Rounds(Path(file), int(sites), int(size))
    handlers: Any = {"Join": grpc.stream_stream_rpc_method_handler(rounds.stream)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Echo", handlers)])
    server.add_secure_port(
        address, grpc.ssl_server_credentials([(key, certificate)], authority, True)
    )
    await server.start()
    await server.wait_for_termination()


async def answer(keys: Path, address: str, site: str) -> None:
    secret = grpc.ssl_channel_credentials(*credentials(keys, site))
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_retries", 0)]
    async with grpc.aio.secure_channel(address, secret, options) as channel:
        await channel.channel_ready()
        call: grpc.aio.StreamStreamCall[bytes, bytes] = channel.stream_stream("/Echo/Join")()
        while isinstance(content := await call.read(), bytes):
            await call.write(content)


async def main(role: str, keys: str, address: str, *rest: str) -> None:
    if role == "serve":
        await serve(Path(keys), address, *rest)
    else:
        await asyncio.gather(*(answer(Path(keys), address, site) for site in rest))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
