"""Starts processes in a scratch folder, watches them, and ends every one whatever happens."""

import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

Command = Sequence[object]

FEDMTL = (sys.executable, "-m", "fedmtl")
LOOPBACK = "127.0.0.1"
COORDINATOR = "coordinator"
PATIENCE_SECONDS = 300.0


class RunError(Exception):
    """A process failed, or kept us waiting too long."""


class Crew:
    """Named processes, each with a log in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: Command, settings: Mapping[str, str] = {}) -> None:
        with self.log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "no_proxy": LOOPBACK, **settings},
            )

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def running(self) -> list[str]:
        """Raises RunError if any process has failed."""
        for name, process in self.processes.items():
            if process.poll():
                raise RunError(f"{name} ended with code {process.returncode}:\n{self._tail(name)}")
        return [name for name, process in self.processes.items() if process.returncode is None]

    def ticks(
        self, awaited: str, every: float = 0.01, seconds: float = PATIENCE_SECONDS
    ) -> Iterator[float]:
        """The time, again and again, until the caller has what it awaits."""
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            running = self.running()
            yield now
            if not running:
                raise RunError(f"every process ended before {awaited}")
            time.sleep(every)
        tails = "\n".join(f"{name}:\n{self._tail(name)}" for name in self.running()[:3])
        raise RunError(f"waited {seconds:.0f} s for {awaited}\n{tails}")

    def wait_for(
        self, awaited: str, ready: Callable[[], object], seconds: float = PATIENCE_SECONDS
    ) -> float:
        """The time at which `ready` first held."""
        return next(now for now in self.ticks(awaited, seconds=seconds) if ready())

    def finish(self, seconds: float = PATIENCE_SECONDS) -> float:
        """The time by which all had ended."""
        return next(now for now in self.ticks("the end", seconds=seconds) if not self.running())

    def weigh(
        self, names: Sequence[str], until: Callable[[], object], every: float = 0.01
    ) -> float:
        """The most memory that any one of these has held, in MiB."""
        peak = 0.0
        for _ in self.ticks("the end", every):
            peak = max(peak, *map(self._memory, names))
            if until():
                break
        return peak

    def kill(self, name: str) -> bool:
        """`kill -9` it and its descendants. False if it had already ended."""
        process = self.processes[name]
        if process.poll() is None:
            _kill_tree(psutil.Process(process.pid))
        return process.wait() == -signal.SIGKILL

    def disband(self) -> None:
        for name in self.processes:
            self.kill(name)

    def processor_seconds(self, names: Iterable[str]) -> float:
        """Used so far by these processes and their descendants, living or not."""
        total = 0.0
        for name in names:
            for process in self._family(name):
                with suppress(psutil.NoSuchProcess):
                    total += sum(process.cpu_times()[:4])
        return total

    def _memory(self, name: str) -> float:
        """The sum of the peak resident memory of a process and its living descendants, in MiB."""
        total = 0
        for process in self._family(name):
            with suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                total += sum(map(int, re.findall(r"VmHWM:\s*(\d+) kB", status)))
        return total / 1024

    def _family(self, name: str) -> list[psutil.Process]:
        if self.processes[name].poll() is not None:
            return []
        parent = psutil.Process(self.processes[name].pid)
        return [parent, *parent.children(recursive=True)]

    def _tail(self, name: str) -> str:
        return self.log(name).read_text(errors="replace")[-1_500:]


@contextmanager
def new_crew() -> Iterator[Crew]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A thousand sites need more sockets and files than the usual soft limit.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory(prefix="fedmtl-benchmark-") as folder:
        crew = Crew(Path(folder))
        try:
            yield crew
        finally:
            crew.disband()


def spread(sites: Sequence[str], hosts: int | None) -> dict[str, Sequence[str]]:
    """The sites of each process: one each, or all shared among `hosts` processes."""
    if hosts is None:
        return {site: [site] for site in sites}
    return {f"host-{number}": sites[number::hosts] for number in range(hosts)}


def _kill_tree(process: psutil.Process) -> None:
    """Flower's children leave its process group, so they are found one by one."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # So that it starts no child after we have looked.
        for child in process.children():
            _kill_tree(child)
        process.kill()
