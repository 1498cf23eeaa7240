"""Refuses work that cannot fit in memory before it starts, rather than be killed partway."""

from pathlib import Path

from fedmtl_common.errors import FedmtlError

# Any machine has this much, so a small study never pays for asking.
PLAINLY_FITS = 2e8
# Where a container finds its own limit, under each version of Linux's control groups.
_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(needed: float, what: str, advice: str) -> None:
    if needed >= PLAINLY_FITS and needed > (free := _free_memory()):
        raise FedmtlError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            f"free. {advice}"
        )


def _free_memory() -> float:
    import psutil

    limits = [path.read_text().strip() for path in _LIMITS if path.exists()]
    rooms = [int(limit) - psutil.Process().memory_info().rss for limit in limits if limit.isdigit()]
    return float(max(min([psutil.virtual_memory().available, *rooms]), 0))
