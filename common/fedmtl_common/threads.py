"""Shares large arrays' work among the processors.

Results always come in the order of the work, so sums over them are the same to the last bit however
many threads there are.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cached_property, partial
from typing import Any, Self, TypeVar, overload

Part = TypeVar("Part")
Result = TypeVar("Result")

# Each thread holds a part in memory, and they all wait their turn between numpy's calls.
THREADS = min(os.cpu_count() or 1, 4)
_SHARED = ContextVar("The processors are already shared out", default=False)
_LIMITING = threading.Lock()


def in_threads(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    coming: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(THREADS)
    try:
        for job in jobs:
            coming.append(pool.submit(copy_context().run, job))
            if len(coming) > THREADS:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
    finally:
        # Ctrl-C has to wait for the jobs that have begun, but for no more.
        pool.shutdown(cancel_futures=True)


def share_out(
    work: Callable[[Part], Result], parts: Iterable[Part], heavy: bool
) -> Iterator[Result]:
    """`map`, in threads if the work is `heavy`. Light work is mostly Python, which cannot share."""
    if not heavy or _SHARED.get():
        yield from map(work, parts)
        return

    def job(part: Part) -> Result:
        _SHARED.set(True)
        return work(part)

    with _one_blas_thread():
        yield from in_threads(partial(job, part) for part in parts)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS's own threads gain far less than ours, and beside ours they only compete."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as held:
        # The limit is the whole process's. A second fit, in another of the caller's threads, would
        # take it for the caller's own setting, and put it back for good.
        if _LIMITING.acquire(blocking=False):
            held.callback(_LIMITING.release)
            held.enter_context(threadpool_limits(1, "blas"))
        yield


class unlocked_property(cached_property[Result]):
    """Python 3.11 locks a cached property across all instances, so threads would take turns."""

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Result: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))
