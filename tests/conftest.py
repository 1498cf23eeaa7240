import logging
import os
import signal
from pathlib import Path

import pytest

from fedmtl.cli import main
from tests.processes import Deployment


@pytest.fixture(scope="session")
def datasets():
    """The folder of real multi-site tables, which is not part of the project."""
    folder = os.environ.get("FEDMTL_DATASETS")
    if not folder:
        pytest.skip("FEDMTL_DATASETS is not set")
    return Path(folder)


@pytest.fixture
def deploy(tmp_path):
    """Makes a `Deployment`, and ends its processes afterwards."""
    made = []

    def make(study, rows):
        made.append(Deployment(tmp_path / f"deployment{len(made)}", study, rows))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture
def cli(capfd):
    """Runs a command in this process, checks its exit code, and gives (stdout, stderr)."""
    log = logging.getLogger("fedmtl")
    level, handlers = log.level, log.handlers
    signals = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def run(*arguments, code=0):
        capfd.readouterr()
        returned = main([str(argument) for argument in arguments])
        captured = capfd.readouterr()
        assert returned == code, captured.err
        return captured

    yield run
    log.handlers = handlers
    log.setLevel(level)
    for number, handler in signals.items():
        signal.signal(number, handler)
