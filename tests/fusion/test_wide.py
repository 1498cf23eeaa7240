"""Sites with few of a study's terms, or few rows for them: the short cuts keep the answer."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from fedmtl.simulation import sites
from fedmtl.simulation.local import run_study
from fedmtl_client.fitting.cross_validation import assess, fit_alone
from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.privacy.policy import UNGUARDED
from fedmtl_client.privacy.shared_view import shared_view
from fedmtl_client.tables.rows import Batch
from fedmtl_common import memory, threads
from fedmtl_common.errors import FedmtlError
from fedmtl_common.study.study import Study
from fedmtl_server.methods.fusion import coordinator, measurements, uploads
from tests.fusion.studies import World, draw_rows, numeric_study

LEVELS = 200


def test_lacking_levels_are_held_apart_at_little_cost(monkeypatch):
    random = np.random.default_rng(0)
    ward = {"name": "ward", "type": "category", "levels": [f"w{n}" for n in range(LEVELS)]}
    study = Study.parse({"target": {"name": "y"}, "features": [ward]}, "a test")
    effects, rows = random.normal(size=LEVELS), {}
    for site, held in enumerate(np.arange(LEVELS).reshape(20, 10)):
        # The last level has one row here, so the site's upload leaves it out.
        codes = np.append(np.repeat(held, 5), (held[-1] + 1) % LEVELS)
        rows[f"s{site:02}"] = [Batch(codes[:, None] * 1.0, random.normal(effects[codes], 0.5))]
    short = run_study(study, rows)
    monkeypatch.setattr(coordinator, "_MANY_RARE", LEVELS)
    whole = run_study(study, rows)
    assert short.state.finished.outcome("s03").covariance.shape == (11, 11)
    assert short.fits["s03"].covariance.shape == (12, 12)
    assert whole.fits["s03"].covariance.shape == (LEVELS, LEVELS)
    every = np.arange(LEVELS)[:, None] * 1.0
    models = [run.model("site") for run in (short, whole)]
    predictions = [model.predictor.linear(every, 4) for model in models]
    reaches = [model.predictor.reach(every, 4) for model in models]
    np.testing.assert_allclose(*np.array(predictions)[:, 30:40], atol=0.02)
    # On new rows of every level. Those that the site lacks no longer follow its own effects' size.
    errors = 0.5**2 + np.mean((predictions - effects) ** 2, axis=1)
    assert errors[0] < 1.05 * errors[1]
    np.testing.assert_allclose(*reaches, rtol=0.15)


@pytest.mark.parametrize("binary", [False, True])
def test_a_fit_in_the_span_of_the_rows_is_the_same_fit(binary):
    random = np.random.default_rng(1)
    rows = draw_rows(random, random.normal(0, 0.3, 81), 20, binary=binary)
    whole = Likelihood.of([rows], numeric_study(80, binary=binary))
    compact = whole.compact()
    assert len(compact.loss.start) == 21
    first, second = fit_alone(whole), fit_alone(compact)
    np.testing.assert_allclose(second.mean, first.mean, atol=2e-3)
    np.testing.assert_allclose(second.covariance, first.covariance, rtol=0.02, atol=1e-3)
    np.testing.assert_allclose(second.borrowed_shares(), first.borrowed_shares(), atol=2e-3)
    held = [assess(each.likelihood, each.refit).held_out_joined for each in (first, second)]
    np.testing.assert_allclose(*held, atol=0.02)


def test_a_site_too_wide_for_its_containers_limit_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_LIMITS", [limit := tmp_path / "memory.max"])
    rows, study = [draw_rows(np.random.default_rng(0), np.zeros(2_001), 12)], numeric_study(2_000)
    limit.write_text("max\n")
    assert Likelihood.of(rows, study).loss.count == 12
    limit.write_text(f"{psutil.Process().memory_info().rss + 10**8}\n")
    with pytest.raises(FedmtlError, match=r"2,001 terms needs about 0\.3 GB .* merge levels"):
        Likelihood.of(rows, study)


@pytest.mark.parametrize("binary", [False, True])
def test_threads_and_small_stacks_change_no_result(monkeypatch, binary):
    world = World.draw(3, sites=12, rows=90, features=6, binary=binary)

    def results():
        run = world.run()
        found = run.result.findings
        own = [fit.coefficients for fit in run.fits.values()]
        return np.vstack([*own, found.errors, found.effects.estimate, found.effects.dof])

    expected = results()
    monkeypatch.setattr(measurements, "_RUN_CELLS", 100)
    monkeypatch.setattr(uploads, "_STACK_CELLS", 100)
    monkeypatch.setattr(sites, "_THREADED_CELLS", (0, 10**9))
    monkeypatch.setattr(threads, "THREADS", 1)
    in_turn = results()
    np.testing.assert_allclose(in_turn, expected, rtol=1e-6, atol=1e-9)
    monkeypatch.setattr(threads, "THREADS", 3)
    np.testing.assert_array_equal(results(), in_turn)


def test_a_site_with_fewer_rows_than_terms_has_the_same_principal_axes():
    rows = draw_rows(np.random.default_rng(2), np.zeros(121), 30)
    view = shared_view([rows], numeric_study(120), UNGUARDED)
    standardised = (rows.values - rows.values.mean(axis=0)) / rows.values.std(axis=0)
    expected = np.linalg.svd(standardised).Vh[:29]
    np.testing.assert_allclose(np.abs(expected @ view.axes), np.eye(29), atol=1e-8)


def test_a_study_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e8))
    world = World.draw(2, sites=3, rows=12, features=1_500)
    with pytest.raises(FedmtlError, match=r"3 sites with 1,501 terms .* 0\.3 GB .* fewer sites"):
        world.run()
