"""Many small sites are shared among processes, which change no result and leave nothing behind."""

import signal
import sys

import psutil
import pytest

from fedmtl.simulation import sites, workers
from fedmtl.simulation.comparison import compare_by_folds
from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.transport.site import Site
from fedmtl_common.errors import FedmtlError
from tests.processes import Process, until
from tests.studies import SITES, small_rows, small_study, write_table


@pytest.fixture
def started(monkeypatch):
    """The workers' processes, in studies of any size."""
    processes = []

    class Watched(workers._Worker):
        def __init__(self):
            super().__init__()
            processes.append(self._process)

    monkeypatch.setattr(workers, "_Worker", Watched)
    monkeypatch.setattr(workers, "_RUN", 1)
    monkeypatch.setattr(sites, "_WORKER_SITES", 1)
    for module in sites, workers:
        monkeypatch.setattr(module, "THREADS", 2)
    return processes


@pytest.mark.parametrize("method", ["fusion", "fusion-sealed", "mocha"])
def test_the_results_are_those_of_one_process(started, method):
    study, rows = small_study(method, binary=True), small_rows(binary=True)
    alone = run_study(study, rows)
    assert not started
    shared = run_study(study, rows, assessed=SITES, processes=True)
    assert [process.poll() is None for process in started] == [False, False]
    assert shared.model("site") == alone.model("site")
    assert compare_by_folds(shared) == compare_by_folds(alone)


def test_a_sites_error_is_reported_as_it_would_be_here(started):
    with pytest.raises(FedmtlError, match="withholds 'height'"):
        run_study(small_study(), small_rows(), Policy(withhold=["height"]), processes=True)
    assert [process.poll() is None for process in started] == [False, False]


def test_a_worker_that_is_killed_gives_a_message(started):
    study = small_study()
    held = {name: Site(name, study, rows, Policy()) for name, rows in small_rows().items()}
    with sites.hosting(study, held, processes=True) as host:
        started[1].kill()
        with pytest.raises(FedmtlError, match="lack of memory"):
            list(host.each(dict.get, SITES, lambda _: ()))


@pytest.mark.skipif(sites.THREADS == 1, reason="one processor has no use for workers")
@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize(("stop", "code"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_no_worker_outlives_simulate(tmp_path, stop, code):
    rows = small_rows(12, sites=[f"site {number}" for number in range(sites._WORKER_SITES)])
    table = write_table(tmp_path / "all.csv", rows)
    flags = "--target", "y", "--site-column", "site", "--out", tmp_path / "out"
    simulate = Process(["simulate", table, *flags], tmp_path / "simulate.log")
    children = psutil.Process(simulate.popen.pid).children
    until(lambda: len(children()) == sites.THREADS)
    theirs = children()
    simulate.popen.send_signal(signal.Signals[stop])
    simulate.ends(code)

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(gone, theirs)), 30)
