"""Whole studies in one process."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fedmtl_client.methods.mocha import site as site_half
from fedmtl_client.privacy.policy import UNGUARDED, Policy
from fedmtl_client.tables.rows import Batch
from fedmtl_common.errors import FedmtlError
from fedmtl_common.protocol.wire import content_hash
from fedmtl_common.study.study import Study
from fedmtl_server.methods.mocha import Run
from tests.fusion.studies import draw_rows, numeric_study
from tests.mocha.studies import begin, counts, draw, fresh, play_round
from tests.studies import BINARY

PROBE = np.random.default_rng(1).normal(size=(200, 3))
KINDS = [{}, {"binary": True}, {"binary": True, "loss": "hinge"}]


def predictions(world, policy=None, probe=PROBE):
    return np.array([world.predict(fit, probe) for fit in world.run(policy).fits.values()])


def least_squares(tables):
    values = np.vstack([table.values for table in tables])
    design = np.column_stack([np.ones(len(values)), values])
    return np.linalg.lstsq(design, np.concatenate([table.target for table in tables]))[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_default_beats_local_and_pooled_fits(seed):
    world = draw(seed, sites=30, rows=25, spread=0.2)
    design, tables = np.column_stack([np.ones(len(PROBE)), PROBE]), list(world.tables.values())
    truth = np.array(list(world.truths.values())) @ design.T
    local = np.array([least_squares([table]) for table in tables]) @ design.T
    errors = [np.mean((each - truth) ** 2) for each in (local, design @ least_squares(tables))]
    assert np.mean((predictions(world) - truth) ** 2) < min(errors)


def test_validation_shares_more_among_sites_that_are_more_alike():
    lams = [draw(sites=12, spread=s).run().state.finished.regulariser.lam for s in (0, 0.2, 2)]
    assert lams[0] > lams[1] > lams[2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_given_lam_gives_each_site_its_part_of_the_optimum(kind):
    world = draw(lam=0.1, tol=1e-9, relationship="mean", site_weights="equal", **kind)
    run = world.run(UNGUARDED)
    findings = run.state.finished.findings()
    for fit, coefficients in zip(run.fits.values(), findings.coefficients, strict=True):
        assert fit.link == findings.link
        assert fit.coefficients == pytest.approx(coefficients, abs=0.01)


def test_findings_are_in_the_targets_units_and_say_how_the_run_ended():
    world = draw(rows=2_000).changed(lambda rows: replace(rows, target=50 + 10 * rows.target))
    findings = world.run().state.finished.findings()
    truth = 10 * np.array(list(world.truths.values())) + [50, 0, 0, 0]
    assert findings.coefficients == pytest.approx(truth, abs=1)
    assert findings.affinity.matrix().diagonal() == pytest.approx(1)
    assert "certified" in findings.description
    assert findings.history[-1].gap <= 1e-3
    assert not findings.warnings


def test_a_short_run_says_so():
    result = draw(lam=1e-3, variant="plain", max_rounds=2).run().state.finished
    assert "short of its tolerance" in result.findings().description
    assert result.findings().warnings
    assert not result.outcome("site0000").converged


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_row_order_change_nothing(kind):
    world, policy = draw(**kind), Policy(allow_hinge=True)
    order, units = np.random.default_rng(0).permutation(80), np.array([1e6, 1, 1e-4])
    other = world.changed(lambda rows: replace(rows, values=(rows.values + 7) * units)[order])
    # Coordinate ascent follows the rows' order, so hinge agrees only as far as it is solved.
    tolerance = 0.1 if "loss" in kind else 1e-6
    expected = predictions(world, policy)
    assert predictions(other, policy, (PROBE + 7) * units) == pytest.approx(expected, abs=tolerance)


def test_a_weight_of_two_is_a_repeated_row():
    world = draw(lam=0.1, tol=1e-10, relationship="mean")
    weight = np.resize([1.0, 2.0], 80)
    # Pairs of equal rows keep the unweighted scale the same in both studies.
    world = world.changed(lambda rows: replace(rows, values=rows.values[::2].repeat(2, axis=0)))
    repeated = world.changed(lambda rows: rows[np.arange(80).repeat(weight.astype(int))])
    weighted = world.changed(lambda rows: replace(rows, weight=weight))
    weighted = replace(weighted, study=world.study.model_copy(update={"weight": "w"}))
    expected = predictions(repeated, UNGUARDED)
    assert predictions(weighted, UNGUARDED) == pytest.approx(expected, abs=0.01)
    assert predictions(world, UNGUARDED) != pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_a_site_that_shares_nothing_still_gains(kind):
    world = draw(sites=8, rows=300, spread=0.05, **kind)
    truth = world.truths["site0000"]
    few = draw_rows(np.random.default_rng(0), truth, 6, binary=bool(kind))
    run = world.changed(lambda _: few, ["site0000"]).run(Policy(allow_hinge=True))
    assert "site0000" not in run.state.finished.findings().sites
    fitted = world.predict(run.fits["site0000"], PROBE)
    assert np.corrcoef(fitted, PROBE @ truth[1:])[0, 1] > 0.9
    assert len(run.assess("site0000").held_out_joined) == 6


def test_a_site_uses_a_marker_that_nobody_shared():
    def with_holes(rows):
        values, target = rows.values.copy(), rows.target.copy()
        values[:2, 0], target[:2] = np.nan, 4
        return Batch(values, target)

    run = draw().changed(with_holes, ["site0000"]).run()
    assert [len(fit.coefficients) for fit in run.fits.values()] == [5, 4, 4, 4, 4]


def test_constant_targets_are_fitted():
    world = draw().changed(lambda rows: replace(rows, target=np.full(len(rows), 3.0)))
    assert predictions(world) == pytest.approx(3)


def test_a_row_outside_the_view_changes_no_message():
    def messages(outlier):
        def add(rows):
            return Batch(np.vstack([rows.values, [outlier, 0, 0]]), np.append(rows.target, 0))

        sites, run = begin(draw())
        site = fresh(draw().changed(add, ["site0000"]), "site0000", Policy())
        sent = [site.contribute()]
        while isinstance(run, Run):
            sent.append(site.answer(run.tasks["site0000"]))
            run = play_round(sites, run)
        return sent

    first = messages(1e3)
    assert any(getattr(message, "surprise", None) is not None for message in first)
    assert list(map(content_hash, first)) == list(map(content_hash, messages(-1e5)))


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(site_half, "MAX_CELLS", 200)
    with pytest.raises(FedmtlError, match="limit is 50 rows"):
        draw(binary=True).run()


@pytest.mark.parametrize(("binary", "loss"), [(True, "squared"), (False, "hinge")])
def test_a_loss_must_suit_the_target(binary, loss):
    with pytest.raises(FedmtlError, match="does not suit"):
        numeric_study(2, binary=binary, method={"name": "mocha", "loss": loss})


@pytest.mark.parametrize("consent", [False, True])
def test_counts_give_back_their_rates(consent):
    world = counts(rows=1_000)
    run = world.run(Policy(allow_logistic=consent))
    for site, fit in run.fits.items():
        truth = world.truths[site]
        assert fit.link == "log"
        assert np.std(world.predict(fit, PROBE) - PROBE @ truth[1:]) < 0.1
        assert world.predict(fit, np.zeros((1, 3))) == pytest.approx(truth[0] - 7, abs=0.15)
    assert run.state.round <= 25


@pytest.mark.parametrize(
    ("method", "kind"),
    [("mocha", "survival"), ("fusion-paper", "survival"), ("fusion-paper", "count")],
)
def test_a_method_that_cannot_fit_the_target_says_what_to_use(method, kind):
    target = {"name": "y", "type": kind}
    if kind == "survival":
        target["event"] = {"name": "died", **BINARY}
    with pytest.raises(FedmtlError, match="use the method fusion"):
        numeric_study(2, target=target, method={"name": method})


def test_flexible_terms_are_kept_only_where_they_are_real():
    def error(bend, flexible):
        world = draw(sites=6, rows=150, spread=0.1)
        world = world.changed(lambda r: replace(r, target=r.target + bend * np.abs(r.values[:, 0])))
        features = [{"name": f"x{i}", "knots": np.linspace(-2, 2, 8).tolist()} for i in range(3)]
        if flexible:
            content = {"target": {"name": "y"}, "features": features, "method": {"name": "mocha"}}
            world = replace(world, study=Study.parse(content | {"flexible": True}, "a test"))
        truth = [t[0] + PROBE @ t[1:] + bend * np.abs(PROBE[:, 0]) for t in world.truths.values()]
        return np.mean((predictions(world) - truth) ** 2)

    assert error(1, True) < error(1, False) / 4
    # Left unshrunk, each of the 24 or so further terms would add one over the rows to the error.
    assert error(0, True) - error(0, False) < 24 / 900 / 2


def test_default_studies_do_not_load_numba():
    script = (
        "import sys; from tests.mocha.studies import draw;"
        "draw().run(); draw(binary=True).run(); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
