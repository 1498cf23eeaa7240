"""Runs every benchmark, or those named, each in its own process."""

import os
import pkgutil
import platform
import re
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path

import psutil

import benchmarks

NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if not module.ispkg and not module.name.startswith("_")
]
_LIMIT_SECONDS = 1_800


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("grpcio", "numpy", "protobuf"))
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f}. "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}."
    )


def succeeds(name: str) -> bool:
    with subprocess.Popen([sys.executable, "-m", f"benchmarks.{name}"]) as process:
        try:
            return process.wait(_LIMIT_SECONDS) == 0
        except subprocess.TimeoutExpired:
            return False
        finally:
            # Not a kill, so that it ends the processes that it has started.
            process.terminate()


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(NAMES)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(hardware())
    failed = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        began = time.monotonic()
        if not succeeds(name):
            failed.append(name)
        print(f"{name} took {time.monotonic() - began:.0f} s.", file=sys.stderr)
    if failed:
        sys.exit(f"Did not succeed: {', '.join(failed)}.")


main()
