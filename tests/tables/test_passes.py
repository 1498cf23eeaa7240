"""A long table's passes, which threads share, give what one batch in memory gives."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fedmtl_client.fitting import loss, posterior
from fedmtl_client.fitting.cross_validation import assess, fit_alone
from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.methods import summary
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables import spool
from fedmtl_client.tables.passes import Pass, each
from fedmtl_client.tables.training import read_rows
from fedmtl_client.transport.site import Site
from fedmtl_common import threads
from fedmtl_common.study.study import Study

TARGETS = {
    "number": {"name": "time"},
    "classes": {"name": "event", "type": "binary", "positive": "1", "negative": "0"},
    "survival": {
        "name": "time",
        "type": "survival",
        "event": {"name": "event", "type": "binary", "positive": "1", "negative": "0"},
    },
}


def test_results_keep_their_order_when_a_later_part_is_made_first(monkeypatch):
    monkeypatch.setattr(threads, "THREADS", 2)
    third = threading.Event()
    parts = Pass(
        iter([lambda: 1, lambda: third.wait(10) and 2, lambda: third.set() or 3, lambda: 4])
    )
    assert list(each(lambda part: None if part == 4 else 10 * part, parts)) == [10, 20, 30]


def test_a_failure_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(each(lambda part: 1 / part, Pass(iter([lambda: 1, lambda: 0, lambda: 2]))))


def results(target):
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 1_500))
    a[::7], b[700] = np.nan, 500
    time, event = np.exp(random.normal(c, 1) / 4), 1 * (c + random.logistic(size=1_500) > 0)
    study = Study(target=TARGETS[target], features=[{"name": name} for name in "abc"])
    rows = read_rows({"a": a, "b": b, "c": c, "time": time, "event": event}, study)
    site = Site("a", study, rows, Policy())
    assert site.view.rows.left_out.total() == 1
    own = Likelihood.of(rows, study)
    return np.append(site.upload.estimate, assess(own, fit_alone(own).refit).held_out_joined)


@pytest.mark.parametrize("target", TARGETS)
def test_a_long_table_gives_the_same_upload_and_assessment(monkeypatch, target):
    monkeypatch.setattr(posterior, "_SETTLED", 1e-10)
    monkeypatch.setattr(summary, "_SETTLED", 1e-10)
    expected = results(target)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1_000)
    monkeypatch.setattr(spool, "_BATCH_CELLS", 1)
    monkeypatch.setattr(spool, "_FEWEST_BATCH_ROWS", 250)
    monkeypatch.setattr(loss, "_KEPT_CELLS", 3_000)
    monkeypatch.setattr(threads, "THREADS", 1)
    alone = results(target)
    assert_allclose(alone, expected, atol=1e-4)
    monkeypatch.setattr(threads, "THREADS", 3)
    assert_array_equal(results(target), alone)
