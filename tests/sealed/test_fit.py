"""The sealed fit beside fits to the pooled rows, and on awkward tables."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import UNGUARDED, Policy
from fedmtl_client.tables.rows import Batch
from fedmtl_client.transport.site import Site
from fedmtl_common.errors import FedmtlError
from tests.sealed.studies import STUDY, study_of
from tests.studies import BINARY, SITES, small_batch, small_rows, small_study

EAST, NORTH, SOUTH, WEST = SITES


def effects_of(run):
    findings = run.result.findings
    units = findings.scale.spread[findings.scale.used]
    return findings.effects.estimate / units, findings.effects.covariance.diagonal() ** 0.5 / units


def test_a_number_gets_the_restricted_likelihood_fit_of_the_pooled_rows():
    sizes = [1, 2, 5, 9, 20, 30, 30, 40, 60, 80]
    rows = {f"s{seed}": [small_batch(seed, size)] for seed, size in enumerate(sizes)}
    findings = run_study(STUDY, rows, UNGUARDED).result.findings
    parts = [(STUDY.encoding.design(b.values, findings.scale), b.target) for (b,) in rows.values()]

    def fit(spreads):
        precision, shift, misfit = 0, 0, 0
        for design, target in parts:
            covariance = design * spreads[1:] ** 2 @ design.T + spreads[0] ** 2 * np.eye(
                len(target)
            )
            inverse = np.linalg.inv(covariance)
            precision, shift = (
                precision + design.T @ inverse @ design,
                shift + target @ inverse @ design,
            )
            misfit += target @ inverse @ target + np.linalg.slogdet(covariance)[1]
        mean = np.linalg.solve(precision, shift)
        return misfit - mean @ shift + np.linalg.slogdet(precision)[1], mean, precision

    best = minimize(lambda spreads: fit(spreads)[0], np.append(1, np.full(5, 0.2))).x
    _, mean, precision = fit(best)
    errors, effects = np.linalg.inv(precision).diagonal() ** 0.5, findings.effects
    assert np.abs((effects.estimate - mean) / errors).max() < 0.03
    np.testing.assert_allclose(effects.covariance.diagonal() ** 0.5, errors, rtol=0.03)
    assert effects.residual_variance == pytest.approx(best[0] ** 2, rel=0.01)


def test_two_classes_at_tiny_sites_get_the_fit_that_integration_gives():
    """The sites' modes alone, without Laplace's slope, would give an effect about 10% too small."""
    random, study = np.random.default_rng(3), study_of("x", target=BINARY)
    x = random.normal(size=(60, 8))
    y = -1 + 1.5 * random.normal(size=(60, 1)) + x + random.logistic(size=x.shape) > 0
    rows = {f"s{k}": [Batch(x[k, :, None], y[k].astype(float))] for k in range(len(x))}
    findings = run_study(study, rows, UNGUARDED).result.findings
    z, effects = (x - findings.scale.centre[1]) / findings.scale.spread[1], findings.effects
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)

    def loss(mean):
        levels, slopes = (mean[j] + effects.sd[j] * nodes for j in (0, 1))
        predictor = levels[:, None, None, None] + slopes[:, None, None] * z
        likelihood = np.exp((y * predictor - np.logaddexp(0, predictor)).sum(axis=-1))
        return -np.log(np.einsum("i,j,ijk->k", weights, weights, likelihood)).sum()

    np.testing.assert_allclose(effects.estimate, minimize(loss, np.zeros(2)).x, rtol=0.03)


@pytest.mark.parametrize("outcome", ["count", "survival"])
def test_counts_and_times_find_their_effect_though_one_site_has_no_events(outcome):
    random, rows = np.random.default_rng(1), {}
    for site, size in zip(SITES, (400, 400, 400, 4), strict=True):
        x, years = random.normal(size=size), random.uniform(0.5, 1.5, size)
        rate = np.exp(0.5 * x + random.normal(0, 0.3)) * (1e-9 if site == WEST else 1)
        times = random.exponential(1 / rate)
        target, extra = (
            (random.poisson(rate * years), years)
            if outcome == "count"
            else (times < years, np.minimum(times, years))
        )
        rows[site] = [Batch(x[:, None], target.astype(float), extra=extra[:, None])]
    settings = {"exposure": "t"} if outcome == "count" else {"event": {"name": "e", **BINARY}}
    run = run_study(study_of("x", target={"type": outcome, **settings}), rows)
    assert effects_of(run)[0][1] == pytest.approx(0.5, abs=0.1)
    fit = run.fits[WEST]
    assert fit.coefficients[1] / fit.scale.spread[1] == pytest.approx(0.5, abs=0.15)


def test_a_flexible_study_finds_a_curve():
    random, rows = np.random.default_rng(2), {}
    for site in SITES:
        x = random.uniform(0, 4, (80, 2))
        rows[site] = [Batch(x, np.sin(2 * x[:, 0]) + random.normal(0, 0.3, 80))]
    features = ({"name": name, "knots": np.linspace(0.1, 3.9, 8).tolist()} for name in "ab")
    study, cases = study_of(*features, flexible=True), random.uniform(0.2, 3.8, (200, 2))
    fit = run_study(study, rows).fits[EAST]
    predicted = study.encoding.design(cases, fit.scale) @ fit.coefficients
    assert np.std(predicted - np.sin(2 * cases[:, 0])) < 0.15


@pytest.mark.parametrize(("factor", "origin"), [(1e-12, 0), (1e20, 0), (1, 1e10)])
def test_units_and_origins_change_nothing(factor, origin):
    rows, moved, exact = small_rows(), small_rows(), Policy(noise=0)
    for (batch,) in moved.values():
        batch.values[:, 0] = batch.values[:, 0] * factor + origin
        batch.target[:] *= factor
    first, second = (run_study(STUDY, each, exact).fits[EAST] for each in (rows, moved))
    np.testing.assert_allclose(second.coefficients / factor, first.coefficients, atol=1e-5)


def test_the_findings_have_the_overall_baseline_and_no_sites_numbers():
    rows = small_rows()
    rows[EAST][0].values[:9, 1] = np.nan
    for (batch,) in rows.values():
        batch.values[:, 0] = 1 + (batch.values[:, 0] > 60)
    result = run_study(STUDY, rows, Policy(noise=0)).result
    pooled, values = result.findings.pooled, np.vstack([batch.values for (batch,) in rows.values()])
    assert pooled.rows == 240
    np.testing.assert_allclose(pooled.mean[1:3], np.nanmean(values[:, :2], axis=0), rtol=1e-6)
    np.testing.assert_allclose(pooled.variance[1:3], np.nanvar(values[:, :2], axis=0), rtol=1e-6)
    assert pooled.values[:, 1:3].tolist() == [[1, 0], [2, 0]]
    assert result.findings.sites == ()
    assert {(entry.part, entry.rows, entry.moments) for entry in result.attendance} == {
        ("shared", None, None)
    }


def test_a_sites_prior_is_from_the_others_and_a_late_sites_is_from_all():
    rows = small_rows()
    rows[WEST] = [small_batch(9, 2_000)]
    rows[WEST][0].target[:] += 3
    run = run_study(STUDY, rows)
    totals, late = (
        run.state.finished.outcome(WEST),
        Site("late", STUDY, small_rows()[EAST], Policy()),
    )
    shared = run.result.findings.shared[0]
    assert late.part._prior(totals).means[0, 0] == pytest.approx(shared)
    assert run.sites[WEST].part._prior(totals).means[0, 0] == pytest.approx(shared - 0.75, abs=0.2)
    assert late.finish(totals).covariance is not None
    assert run.assess(EAST) is not None


def test_a_flag_that_one_row_has_at_each_site_is_measured():
    rows = small_rows(30, sites=[f"s{number}" for number in range(20)])
    for (batch,) in rows.values():
        batch.values[:, 1] = np.arange(30) == 0
        batch.target[0] += 3
    run = run_study(STUDY, rows)
    assert run.result.findings.pooled.rows == 600
    assert effects_of(run)[0][2] == pytest.approx(3, abs=1)


@pytest.mark.parametrize(
    "case", ["constant", "exact", "separated", "no events", "giant", "drowned"]
)
def test_an_awkward_study_settles(case):
    binary = case in ("separated", "no events")
    rows = small_rows(binary=binary)
    for (batch,) in rows.values():
        batch.target[:] = {
            "constant": 3,
            "exact": 2 * batch.values[:, 0],
            "separated": batch.target * (batch.values[:, 2] != 2),
            "no events": 0,
        }.get(case, batch.target)
    if case == "giant":
        rows[EAST] = [small_batch(0, 100_000)]
    policy = Policy(noise=200) if case == "drowned" else None
    run = run_study(small_study("fusion-sealed", binary=binary), rows, policy)
    assert not run.result.warnings
    assert run.state.round <= 25
    assert all(np.isfinite(fit.coefficients).all() for fit in run.fits.values())


def test_a_fit_that_is_cut_short_says_so_to_the_lead_and_the_sites():
    run = run_study(small_study("fusion-sealed", max_rounds=3), small_rows())
    assert "had not settled after 3 rounds" in run.result.warnings[0]
    assert "settled" in run.sites[EAST].caveats(run.state.finished.outcome(EAST))[0]


def test_the_sites_notice_a_column_in_other_units():
    def caveats(rows):
        run = run_study(STUDY, rows)
        return [line for s in SITES for line in run.sites[s].caveats(run.state.finished.outcome(s))]

    rows = small_rows()
    assert not caveats(rows)
    rows[WEST] = [replace(rows[WEST][0], values=rows[WEST][0].values * [1, 1_000, 1])]
    assert "may record dose in other units" in caveats(rows)[0]


@pytest.mark.parametrize(
    ("rows", "policy", "fault"),
    [
        (2, Policy(), "No site has the policy's min_count"),
        (9, Policy(min_rows=50), "together have 36"),
        (60, Policy(methods="fusion"), "let nothing leave"),
    ],
)
def test_a_study_that_the_policy_rules_out_says_why(rows, policy, fault):
    with pytest.raises(FedmtlError, match=fault):
        run_study(STUDY, small_rows(rows), policy)


def test_a_policy_can_insist_on_this_method():
    insisting = Policy(methods="fusion-sealed")
    assert run_study(STUDY, small_rows(), insisting).result.findings.pooled.rows == 240
    with pytest.raises(FedmtlError, match="let nothing leave"):
        run_study(small_study(), small_rows(), insisting)
