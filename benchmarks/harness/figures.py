"""Markdown tables of figures beside their goals."""

from collections.abc import Iterable, Sequence

Row = Sequence[object]


def print_table(header: Row, rows: Iterable[Row]) -> None:
    """Each row appears as soon as it has been measured."""
    _print_row(header)
    print("|---" * len(header) + "|")
    for row in rows:
        _print_row(row)


def _print_row(row: Row) -> None:
    print(f"| {' | '.join(map(str, row))} |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if abs(seconds) >= 1 else f"{figure(1e3 * seconds)} ms"


def goal(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else '**missed**'}"


def faster(ours: float, theirs: float, times: float) -> tuple[str, str]:
    """The cells for the result and for the goal of being so many times faster."""
    ratio = theirs / ours
    return f"{figure(ratio)} times as fast", goal(f"{times:,} times", ratio >= times)


def within(ours: float, theirs: float, times: float) -> tuple[str, str]:
    """The cells for the result and for the goal of taking at most so many times as long."""
    ratio = ours / theirs
    return f"{figure(ratio)} times as long", goal(f"within {times} times", ratio <= times)
