import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

from fedmtl.reports.follow_up import check_proportional_hazards
from fedmtl.reports.site import write_site_report
from fedmtl.reports.survival import KaplanMeier
from fedmtl_common.families.base import Block
from tests.reports.studies import (
    TIMED,
    Page,
    make_run,
    make_study,
    read_results,
    read_table,
    site_result,
)

EFFECTS = np.array([0.7, 0.7])
EACH = {"number": [0], "rare": [1]}


def draw(random, rows, drift=0):
    design = np.column_stack([random.normal(size=rows), random.random(rows) < 0.08])
    time = (random.exponential(size=rows) / np.exp(design @ EFFECTS)) ** np.exp(
        drift * design[:, 0]
    )
    end = random.exponential(size=rows)
    return Block(design, 1.0 * (time < end), extra=np.minimum(time, end)[:, None])


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_the_curve_and_its_band_are_scipys():
    rows = draw(np.random.default_rng(0), 300)
    times = np.ceil(20 * rows.extra)
    curve = KaplanMeier(Block(rows.design, rows.target, extra=times))
    theirs = stats.ecdf(stats.CensoredData.right_censored(times[:, 0], rows.target == 0)).sf
    band, at = theirs.confidence_interval(method="log-log"), curve.times[curve.times >= 1]
    np.testing.assert_allclose(
        curve.at(at), [f.evaluate(at) for f in (theirs, band.low, band.high)]
    )
    assert curve.median.value == theirs.quantiles[theirs.probabilities <= 0.5][0]
    assert curve.table()["at_risk"].tolist() == [(times >= time).sum() for time in curve.times]
    assert curve.at_risk(curve.times[-1]) >= 10


def test_the_curve_allows_for_late_entry():
    time, entry = np.random.default_rng(0).exponential(size=(2, 20_000))
    extra = np.column_stack([time, np.maximum(entry - 0.3, 0)])
    extra = extra[extra[:, 0] > extra[:, 1]]
    curve = KaplanMeier(Block(extra, np.ones(len(extra)), extra=extra))
    np.testing.assert_allclose(curve.curve[0], np.exp(-curve.times), atol=0.02)


def test_the_check_of_the_hazards_is_the_score_test_worked_event_by_event():
    rows = draw(np.random.default_rng(1), 120, drift=0.3)
    x, time = rows.design[:, 0], rows.extra[:, 0]
    events = sorted(np.flatnonzero(rows.target), key=time.__getitem__)

    def moments(beta):
        risks = (time >= time[events, None]) * np.exp(beta * x)
        mean, square = risks @ x / risks.sum(axis=1), risks @ x**2 / risks.sum(axis=1)
        return x[events] - mean, square - mean**2

    (beta,) = minimize(lambda b: moments(b[0])[0].sum() ** 2, [0.5], tol=1e-12).x
    (residuals, variances), ranks = moments(beta), np.arange(len(events))
    ranks = ranks - np.average(ranks, weights=variances)
    expected = (ranks @ residuals) ** 2 / max(ranks**2 @ variances, ranks**2 @ residuals**2)
    alone = Block(x[:, None], rows.target, extra=rows.extra)
    (drift,) = check_proportional_hazards(alone, beta * x, {"x": [0]})
    assert drift.chi_squared == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("rows", "drift", "least", "most"), [(60, 0, 0, 0.07), (300, 0, 0.02, 0.07), (300, 0.3, 0.8, 1)]
)
def test_the_check_keeps_its_level_at_a_shrunken_fit_and_a_rare_level(rows, drift, least, most):
    random, rejected, tested = np.random.default_rng(0), [], 0
    for _ in range(300):
        block = draw(random, rows, drift)
        tests = check_proportional_hazards(block, block.design @ [0.6, 0.2], EACH)
        found = {each.feature: each.p_value for each in tests}
        rejected.append([found.get(name, 1) < 0.05 for name in EACH])
        tested += found.keys() == EACH.keys()
    assert tested > 0.95 * len(rejected)
    number, rare = np.mean(rejected, axis=0)
    assert least <= number <= most and (drift or rare <= 0.07)


def test_a_sites_report_has_its_curve_and_checks_and_no_average_row(tmp_path):
    run = make_run(make_study(target=TIMED), sizes=(400, 120, 90, 9))
    write_site_report(site_result(run, "a"), tmp_path)
    text, results = Page(tmp_path).text, read_results(tmp_path)
    assert "times the hazard" in text and "no clear sign" in text and "average row" not in text
    assert 0.65 < results["concordance"]["joined"] < 0.85 and results["auc"] is None
    assert [r["feature"] for r in read_table(tmp_path, "proportional_hazards")] == [
        "lab",
        "age",
        "arm",
    ]
    assert not any("(intercept)" in row["term"] for row in read_table(tmp_path, "coefficients"))
    (rows,) = run.sites["a"].rows
    assert not set(results["tables"]["kaplan_meier"]["time"]) & set(rows.extra[:, 0])

    write_site_report(site_result(run, "d"), tmp_path)
    assert "too few for a Kaplan–Meier curve" in Page(tmp_path).text
    assert read_table(tmp_path, "kaplan_meier") == []
