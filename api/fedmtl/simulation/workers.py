"""Processes that each hold a share of many small sites, whose time in Python threads cannot share.

They are not those of `multiprocessing`, which run the caller's script again and outlive a kill.
A worker reads requests from its standard input, and so ends when its parent does.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any, TypeVar

from fedmtl_client.transport.site import Site
from fedmtl_common.errors import FedmtlError
from fedmtl_common.threads import THREADS, in_threads

T = TypeVar("T")

# Sites go to a worker this many at a time, so that a request's own cost is lost in their work.
_RUN = 50


class Workers:
    def __init__(self, sites: dict[str, Site], cleanup: ExitStack) -> None:
        """They last until `cleanup` closes."""
        self._runs = {name: place // _RUN for place, name in enumerate(sites)}
        self._workers = [cleanup.enter_context(closing(_Worker())) for _ in range(THREADS)]
        shares: list[dict[str, Site]] = [{} for _ in self._workers]
        for name, site in sites.items():
            shares[self._runs[name] % len(shares)][name] = replace(site, rows=list(site.rows))
        for worker, share in zip(self._workers, shares, strict=True):
            worker.ask(dict.update, [(share,)])

    def each(
        self, step: Callable[..., T], names: Iterable[str], given: Callable[[str], tuple[Any, ...]]
    ) -> Iterator[T]:
        """`step(sites, name, *given(name))` for each name in turn, where that site is held."""
        workers = self._workers
        return chain.from_iterable(
            in_threads(
                partial(workers[run % len(workers)].ask, step, [(n, *given(n)) for n in members])
                for run, members in groupby(names, self._runs.__getitem__)
            )
        )


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The parent reports every failure, Ctrl-C included, so a worker has nothing to say.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )

    def ask(self, step: Callable[..., T], calls: list[tuple[Any, ...]]) -> list[T]:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            with self._lock:
                pickle.dump((step, calls), requests)
                requests.flush()
                reply: list[T] | Exception = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise FedmtlError(
                "a process that held some of the sites was ended, perhaps for lack of memory. "
                "Allow more, or use fewer sites."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def _serve() -> None:
    sites: dict[str, Site] = {}
    while True:
        step, calls = pickle.load(sys.stdin.buffer)
        try:
            reply: object = [step(sites, *call) for call in calls]
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = error
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
