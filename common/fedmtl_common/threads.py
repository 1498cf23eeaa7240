"""Shares large arrays' work among the processors.

Results always come in the order of the work, so sums over them are the same to the last bit however
many threads there are.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cached_property, partial
from typing import Any, Self, TypeVar, overload

Part = TypeVar("Part")
Result = TypeVar("Result")

# Each thread holds a part in memory, and they all wait their turn between numpy's calls.
THREADS = min(os.cpu_count() or 1, 4)
_SHARED = ContextVar("The processors are already shared out", default=False)


def in_threads(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    coming: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for job in jobs:
            coming.append(pool.submit(copy_context().run, job))
            if len(coming) > THREADS:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def share_out(
    work: Callable[[Part], Result], parts: Iterable[Part], heavy: bool
) -> Iterator[Result]:
    """`map`, in threads if the work is `heavy`. Light work is mostly Python, which cannot share."""
    if not heavy or _SHARED.get():
        yield from map(work, parts)
        return
    from threadpoolctl import threadpool_limits

    def job(part: Part) -> Result:
        _SHARED.set(True)
        return work(part)

    # BLAS's own threads gain far less, and beside ours they only compete.
    with threadpool_limits(1, "blas"):
        yield from in_threads(partial(job, part) for part in parts)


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
