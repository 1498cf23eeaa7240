"""Work in threads leaves the caller's process as it was."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fedmtl_common.threads import THREADS, share_out


def blas_threads():
    return {each["filepath"]: each["num_threads"] for each in threadpool_info()}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_fits_side_by_side_give_blas_its_threads_back(order):
    before = blas_threads()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        fits = [(thread, share_out(np.sqrt, [1, 4], heavy=True)) for thread in (first, second)]
        for thread, results in fits:
            assert thread.submit(next, results).result() == 1
        for thread, results in (fits[at] for at in order):
            assert thread.submit(list, results).result() == [2]
    assert blas_threads() == before


def test_an_error_in_a_thread_reaches_the_caller_and_lifts_the_limit():
    before = blas_threads()
    with pytest.raises(ValueError, match="'x'"):
        list(share_out(int, ["1", "x", "3"], heavy=True))
    assert blas_threads() == before


def test_no_job_begins_after_ctrl_c(monkeypatch):
    begun, cancelled, cancel = [], threading.Event(), Future.cancel

    def work(part):
        begun.append(part)
        cancelled.wait(10)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Future, "result", interrupt)
    monkeypatch.setattr(Future, "cancel", lambda future: (cancel(future), cancelled.set()))
    with pytest.raises(KeyboardInterrupt):
        list(share_out(work, range(20), heavy=True))
    assert THREADS not in begun


def test_a_command_says_when_it_may_start_no_thread(cli, tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    (table := tmp_path / "t.csv").write_text("x,y\n1.5,2.5\n3.5,4.5\n")
    monkeypatch.setattr(threading.Thread, "start", refuse)
    said = cli("init", table, "--target", "y", "--out", tmp_path / "study", code=1)
    assert "cannot start a thread" in said.err
