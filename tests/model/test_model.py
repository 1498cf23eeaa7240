"""What `model.json` holds, and that it holds it compactly without changing an answer."""

import json
from datetime import date

import numpy as np
import pytest
from scipy.interpolate import make_lsq_spline
from scipy.special import stdtrit
from statsmodels.duration.hazard_regression import PHReg

from fedmtl import FedmtlError, load_model
from fedmtl_client.model.baseline import BaselineHazard
from fedmtl_client.model.building import shared_model
from fedmtl_client.model.covariance import PackedCovariance, restored, stored
from fedmtl_common.families.base import Block
from tests.model.outcomes import simulated, table, truth


def posterior_covariance(seed, size, collinear):
    """Of a ridge fit on columns of very different units that mostly follow a few factors."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(2 * size, 3)) @ random.normal(size=(3, size))
    rows = collinear * rows + random.normal(size=rows.shape)
    units = 10 ** random.uniform(-6, 6, size)
    return np.linalg.inv(rows.T @ rows + np.eye(size)) / np.outer(units, units), rows * units


@pytest.mark.parametrize(("size", "collinear"), [(30, 0), (30, 1e3), (300, 0), (300, 1e2)])
def test_a_packed_covariance_keeps_the_variance_in_every_direction(size, collinear):
    exact, rows = posterior_covariance(size, size, collinear)
    packed, spreads = stored(exact), exact.diagonal() ** 0.5
    assert isinstance(packed, PackedCovariance)
    assert len(packed.root) < (4 if collinear else 2) * size * (size + 1) / 2
    whiten = np.linalg.inv(np.linalg.cholesky(exact / np.outer(spreads, spreads))) / spreads
    ratios = np.linalg.eigvalsh(whiten @ restored(packed) @ whiten.T)
    np.testing.assert_allclose(ratios, 1, atol=0.1)
    usual = [np.einsum("ij,ij->i", rows @ each, rows) for each in (restored(packed), exact)]
    np.testing.assert_allclose(*usual, rtol=0.01)


def test_a_covariance_with_a_fixed_term_or_no_root_is_kept():
    exact, _ = posterior_covariance(0, 30, 0)
    exact[0] = exact[:, 0] = 0
    np.testing.assert_allclose(restored(stored(exact)).diagonal(), exact.diagonal(), rtol=0.01)
    exact[1, 2] = exact[2, 1] = 2 * (exact[1, 1] * exact[2, 2]) ** 0.5
    np.testing.assert_array_equal(restored(stored(exact)), exact)


def test_a_wide_model_gives_its_fits_intervals_after_saving_and_refuses_damage(tmp_path):
    frame, random = table("binary"), np.random.default_rng(1)
    frame = frame.assign(**{f"x{j}": random.normal(frame["dose"]) for j in range(30)})
    run = simulated("binary", frame)
    run.model("site").save(tmp_path)
    model, fit, (batch,) = load_model(tmp_path), run.fits["site 0"], run.sites["site 0"].rows
    design = model.study.encoding.design(batch.values, fit.scale)
    errors = np.sqrt(np.einsum("ij,ij->i", design @ fit.covariance, design))
    (columns,) = model.predict_columns(frame[:120], intervals=True)
    high = 1 / (1 + np.exp(-design @ fit.coefficients - 1.96 * errors))
    np.testing.assert_allclose(columns["high"], high, rtol=2e-3)
    content = json.loads((tmp_path / "model.json").read_text())
    assert (content["format"], content["fitted"]) == (2, date.today().isoformat())
    content["sites"]["site 0"]["covariance"]["root"] = "AAAA"
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(FedmtlError, match="damaged"):
        load_model(tmp_path)


def survival_rows(rows, entry):
    random = np.random.default_rng(rows)
    x = random.normal(size=rows)
    start = random.uniform(0, 0.5, rows) * entry
    times = start + random.exponential(np.exp(-x))
    extra = np.column_stack([times, start][: 1 + entry])
    return Block(x[:, None], 1.0 * (random.random(rows) < 0.7), extra=extra)


@pytest.mark.parametrize("entry", [False, True])
def test_the_baseline_is_breslows(entry):
    rows = survival_rows(80, entry)
    cox = PHReg(rows.extra[:, 0], rows.design, rows.target, rows.extra[:, 1] if entry else None)
    ((times, hazards, _),) = cox.baseline_cumulative_hazard(np.array([0.8]))
    baseline = BaselineHazard.of(rows, np.exp(0.8 * rows.design[:, 0]))
    # statsmodels gives the hazard just before each event.
    risks = [baseline.risk(np.array([0.3]), time - 1e-9)[0] for time in times[1:]]
    np.testing.assert_allclose(risks, 1 - np.exp(-hazards[1:] * np.exp(0.3)), rtol=1e-9)


def test_risks_come_true_where_many_times_are_tied():
    random = np.random.default_rng(0)
    x = random.normal(size=20_000)
    years = np.ceil(random.exponential(3 * np.exp(-x)))
    rows = Block(x[:, None], 1.0 * (years <= 4), extra=np.minimum(years, 4)[:, None])
    baseline = BaselineHazard.of(rows, np.exp(x))
    for year in 1, 3:
        assert baseline.risk(x, year).mean() == pytest.approx(np.mean(years <= year), abs=0.015)


def test_a_long_baseline_is_short_and_close():
    rows = survival_rows(50_000, entry=False)
    baseline, order = BaselineHazard.of(rows, np.ones(len(rows))), np.argsort(rows.extra[:, 0])
    exact = np.cumsum(rows.target[order] / np.arange(len(rows), 0, -1))[100::500]
    risks = [baseline.risk(np.zeros(1), time)[0] for time in rows.extra[order, 0][100::500]]
    assert len(baseline.times) < 2_000
    np.testing.assert_allclose(risks, 1 - np.exp(-exact), rtol=0.005)


def test_a_range_spans_the_rows_and_gives_none_of_them_away():
    frame = table("number")
    frame.loc[0, "dose"] = 17.3456
    assert simulated("number", frame).model("site").ranges["dose"][1] == 18


def test_the_table_of_a_curve_is_enough_to_work_it_out():
    frame = table("number")
    frame["y"] += np.sin(frame["age"] / 6)
    run = simulated("number", frame, curve=["age"])
    model = shared_model(run.state.study, run.result.findings)
    ages, effects = np.array(list(model.curves["age"].items()), float).T
    spline = make_lsq_spline(ages, effects, np.pad(ages[::2], 3, mode="edge"))
    between = np.linspace(ages[0], ages[-1], 50)
    apart = model.predict({"age": between, "dose": np.zeros(50)}) - spline(between)
    assert np.ptp(apart) < 1e-8 < 1 < np.ptp(effects)
    assert "age (curve 1)" in model.terms


@pytest.mark.parametrize("kind", ["number", "binary"])
def test_the_shared_models_intervals_cover_sites_that_took_no_part(kind):
    random, covered = np.random.default_rng(100), []
    for seed in range(8):
        frame = table("number", seed, sites=12 + 30, rows=60)
        site = np.repeat(np.arange(42), 60)
        levels, slopes = random.normal(0, [[0.8], [0.4]], (2, 42))[:, site]
        predictor = truth(frame) + levels + slopes * frame["dose"].to_numpy()
        if kind == "number":
            frame["y"] = wanted = random.normal(predictor)
        else:
            wanted = 1 / (1 + np.exp(-predictor))
            frame["y"] = (random.random(len(site)) < wanted).astype(int)
        run = simulated(kind, frame[site < 12])
        model = shared_model(run.state.study, run.result.findings)
        (columns,) = model.predict_columns(frame, intervals=True)
        covered += list(((columns["low"] < wanted) & (wanted < columns["high"]))[site >= 12])
    assert 0.92 < np.mean(covered) < 0.99


def test_the_shared_model_labels_scores_as_the_sites_do():
    run, frame = simulated("binary", method="fusion-paper"), table("binary")
    (columns,) = shared_model(run.state.study, run.result.findings).predict_columns(frame)
    assert np.mean(columns["label"] == frame["y"].astype(str)) > 0.6


def test_a_site_lists_its_own_levels_and_inherits_the_rest(tmp_path):
    frame, random = table("number", sites=30, rows=60), np.random.default_rng(1)
    ward = np.repeat(np.arange(300), 6)
    frame = frame.assign(ward=[f"w{w}" for w in ward], y=frame["y"] + random.normal(size=300)[ward])
    run = simulated("number", frame, categories=["ward"])
    run.model("site").save(tmp_path)
    model, fit = load_model(tmp_path), run.fits["site 3"]
    assert len(model.sites["site 3"].coefficients) < 20
    (batch,) = run.sites["site 7"].rows
    design = model.study.encoding.design(batch.values, fit.scale)
    variance = np.einsum("ij,ij->i", design @ fit.whole_covariance, design) + fit.residual_variance
    (columns,) = model.predict_columns(frame[420:480].assign(site="site 3"), intervals=True)
    np.testing.assert_allclose(columns["prediction"], design @ fit.coefficients, atol=0.02)
    width = 2 * stdtrit(fit.residual_dof, 0.975) * variance**0.5
    np.testing.assert_allclose(columns["high"] - columns["low"], width, rtol=0.03)


def test_the_shared_model_is_unshrunk_except_where_that_is_mostly_noise():
    frame = table("number")
    twin = np.random.default_rng(1).normal(frame["dose"], 0.02)
    run = simulated("number", frame.assign(twin=twin))
    findings = run.result.findings
    _, *unshrunk = findings.effects.estimate / findings.scale.spread[findings.scale.used]
    model = shared_model(run.state.study, findings)
    _, age, dose, twin = (entry.coefficient for entry in model.equation.coefficients)
    assert (age, dose + twin) == pytest.approx((unshrunk[0], sum(unshrunk[1:])), rel=0.03)
    assert abs(dose - twin) < 0.5 < abs(unshrunk[1] - unshrunk[2])
