"""A pass over a table, part by part and in order. Threads share a long table's parts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, repeat
from typing import Any, Generic, TypeVar

from fedmtl_common.threads import in_threads

Part = TypeVar("Part")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Replay(Generic[Part]):
    """Parts that are made afresh on each pass."""

    make: Callable[[], Iterator[Part]]

    def __iter__(self) -> Iterator[Part]:
        return self.make()


@dataclass(frozen=True)
class Pass(Generic[Part]):
    """Parts that can be made in any order. Until it is begun, `each` can add to their work."""

    makers: Iterator[Callable[[], Part | None]]

    def __iter__(self) -> "Pass[Part]":
        return self

    def __next__(self) -> Part:
        return next(self._parts)

    @cached_property
    def _parts(self) -> Iterator[Part]:
        return (part for part in _made(self.makers) if part is not None)


def shared(parts: Sequence[Part]) -> Iterable[Part]:
    """Parts that are already in memory, with their passes shared among threads if they are many."""
    if len(parts) < 3:
        return parts
    return Replay(lambda: Pass(partial(parts.__getitem__, at) for at in range(len(parts))))


def each(work: Callable[[Part], Result | None], parts: Iterable[Part]) -> Iterator[Result]:
    """The results of `work`, less any None. It must change nothing that the parts share."""
    if not isinstance(source := iter(parts), Pass):
        return (result for result in map(work, source) if result is not None)
    return each_with(lambda part, _: work(part), source, repeat(None))


def each_with(
    work: Callable[[Part, Any], Result | None], parts: Iterable[Part], others: Iterable[Any]
) -> Iterator[Result]:
    """As `each`, with one of `others` for each part. No part may have been left out before."""
    source = iter(parts)
    if not isinstance(source, Pass):
        return (result for result in map(work, source, others) if result is not None)

    def made(maker: Callable[[], Part | None], other: Any) -> Result | None:
        return None if (part := maker()) is None else work(part, other)

    return Pass(partial(made, *pair) for pair in zip(source.makers, others, strict=False))


def _made(makers: Iterator[Callable[[], Part]]) -> Iterator[Part]:
    # The first fills every cache that the others read, and often it is all that is wanted.
    yield from (make() for make in islice(makers, 1))
    yield from in_threads(makers)
