"""The shared effects of whole studies, where they are likeliest to be wrong."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from fedmtl.drafting.draft import draft_study
from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.rows import Batch
from fedmtl_client.tables.training import read_sites
from tests.effects.trials import TARGETS, findings_of, site_rows, study_of, treatment

EXACT = Policy(noise=0, min_count=1)


def test_irrelevant_columns_do_not_move_a_small_effect():
    random = np.random.default_rng(0)
    wide = [site_rows("number", random, 200, 0.45, treated=0.05, columns=12) for _ in range(4)]
    narrow = [replace(batch, values=batch.values[:, :2]) for batch in wide]
    effect, error = treatment(findings_of(study_of("number"), narrow, EXACT))
    among_many, _ = treatment(findings_of(study_of("number", "abcdefghijkl"), wide, EXACT))
    assert among_many == pytest.approx(effect, abs=0.3 * error)


@pytest.mark.parametrize("outcome", ["binary", "count", "survival"])
def test_a_rare_outcome_gives_the_pooled_answer_from_one_upload(outcome):
    random = np.random.default_rng(1)
    batches = [site_rows(outcome, random, 600, 1.5, level=-5, treated=0.1) for _ in range(30)]
    values, target = (
        np.concatenate([getattr(b, part) for b in batches]) for part in ("values", "target")
    )
    exposure = None if outcome == "binary" else np.concatenate([b.extra[:, 0] for b in batches])
    family = sm.families.Binomial() if outcome == "binary" else sm.families.Poisson()
    pooled = sm.GLM(target, sm.add_constant(values), family, exposure=exposure).fit()
    effect, error = treatment(findings_of(study_of(outcome), batches, EXACT))
    assert effect == pytest.approx(pooled.params[1], abs=0.6 * pooled.bse[1])
    assert error == pytest.approx(pooled.bse[1], rel=0.3)


@pytest.mark.parametrize("outcome", TARGETS)
def test_the_noise_is_allowed_for(outcome):
    """Without the allowance, the errors would be too small by far at this much noise."""
    scores = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        batches = [site_rows(outcome, random, 120, 0.5, level=-1) for _ in range(6)]
        effect, error = treatment(findings_of(study_of(outcome), batches, Policy(noise=3)))
        scores.append((effect - 0.5) / error)
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.5


@pytest.mark.parametrize("outcome", ["number", "binary"])
def test_five_copies_of_each_person_say_what_one_does(outcome):
    random = np.random.default_rng(2)
    once = [site_rows(outcome, random, 150, 0.5) for _ in range(8)]
    people = np.arange(150).repeat(5)
    copied = [replace(batch[people], person=people.astype(np.uint64)) for batch in once]
    single = findings_of(study_of(outcome), once, EXACT)
    repeated = findings_of(study_of(outcome, person="id"), copied, EXACT)
    assert treatment(repeated) == pytest.approx(treatment(single), rel=0.05)
    assert repeated.errors == pytest.approx(single.errors, rel=0.1)
    assert repeated.effects.heterogeneity_p.min() > 0.01
    assert (
        findings_of(study_of(outcome), copied_rows(copied), EXACT).effects.heterogeneity_p.min()
        < 1e-3
    )


def copied_rows(batches):
    return [replace(batch, person=None) for batch in batches]


def test_a_contrast_within_people_gains_from_their_likeness():
    random, people = np.random.default_rng(3), np.arange(60).repeat(2)
    batches = []
    for _ in range(5):
        batch = site_rows("number", random, 120, 0)
        batch.values[:, 0] = np.arange(120) % 2
        target = batch.target + random.normal(0, 3, 60)[people]
        batches.append(replace(batch, target=target, person=people.astype(np.uint64)))
    _, error = treatment(findings_of(study_of("number", person="id"), batches, EXACT))
    assert error == pytest.approx(np.sqrt(2 / 300), rel=0.3)


def test_copies_of_a_column_identify_neither():
    random = np.random.default_rng(4)
    batches = [site_rows("number", random, 100, 0.5, columns=3) for _ in range(5)]
    for batch in batches:
        batch.values[:, 2] = 2 * batch.values[:, 1] + 1
    findings = findings_of(study_of("number", "abc"), batches)
    assert np.isnan(findings.effects.estimate).tolist() == [False, False, True, True]
    assert np.isnan(findings.site_estimates.estimate[:, 2:]).all()


@pytest.mark.parametrize("outcome", ["binary", "survival"])
def test_a_trait_of_the_sites_has_an_effect_unless_each_is_a_stratum(outcome):
    random = np.random.default_rng(5)
    batches = [site_rows(outcome, random, 100, 0.5, columns=3) for _ in range(8)]
    for place, batch in enumerate(batches):
        batch.values[:, 2] = place
    estimate = findings_of(study_of(outcome, "abc"), batches).effects.estimate
    assert np.isnan(estimate).tolist() == [
        outcome == "survival",
        False,
        False,
        outcome == "survival",
    ]


def test_a_sites_own_estimates_are_its_unpenalised_fit():
    random = np.random.default_rng(6)
    batches = [site_rows("binary", random, 150, 1.5, level=-1) for _ in range(3)]
    findings = findings_of(study_of("binary"), batches, EXACT)
    own, spread = findings.site_estimates, findings.scale.spread[1:3]
    for batch, estimate, errors in zip(batches, own.estimate, own.errors, strict=True):
        theirs = sm.Logit(batch.target, sm.add_constant(batch.values)).fit(disp=0)
        np.testing.assert_allclose(estimate[1:] / spread, theirs.params[1:], atol=0.02)
        np.testing.assert_allclose(errors[1:] / spread, theirs.bse[1:], rtol=0.03)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("outcome", ["binary", "count", "survival"])
@pytest.mark.parametrize("level", [-3, -30])
def test_a_handful_of_events_or_none_gives_no_wild_answer(outcome, level):
    answered = 0
    for seed in range(6):
        random = np.random.default_rng(seed)
        batches = [site_rows(outcome, random, 30, 0.5, level=level) for _ in range(5)]
        effect, error = treatment(findings_of(study_of(outcome), batches))
        assert np.isnan(effect) or abs(effect - 0.5) < 4 * error
        answered += np.isfinite(effect)
    assert level == -30 or answered >= 4, "a handful of events is usually enough for an answer"


@pytest.mark.parametrize("name", ["exam", "azpro", "contraception"])
def test_exact_sums_give_lme4s_effects(datasets, name):
    table = datasets / f"effects/{name}.csv"
    study = draft_study([table], "target", site_column="site", private=False).study
    findings = run_study(study, read_sites(table, study, "site").rows, EXACT).result.findings
    names = [study.encoding.terms[term].name for term in findings.scale.used]
    ours = findings.effects.estimate / findings.scale.spread[findings.scale.used]
    with table.with_suffix(".lme4.csv").open() as file:
        for row in csv.DictReader(file):
            apart = ours[names.index(row["term"])] - float(row["estimate"])
            assert abs(apart) < 0.5 * float(row["standard_error"])


def tiny_sites(seed, sites):
    """30 rows each for four strong effects that differ widely: the worst case for a summary."""
    random = np.random.default_rng(seed)
    truths = random.normal(random.choice([-0.5, 0.5], 4), 0.5, (sites, 4))
    values = random.normal(size=(sites, 30, 4))
    targets = (values * truths[:, None]).sum(axis=2) + random.logistic(size=(sites, 30)) > 0
    rows = {f"s{at:03}": [Batch(values[at], 1.0 * targets[at])] for at in range(sites)}
    return truths, run_study(study_of("binary", "abcd"), rows)


def test_many_tiny_noisy_sites_do_not_understate_the_effects():
    truths, run = tiny_sites(0, 500)
    findings, mean = run.result.findings, truths.mean(axis=0)
    found = findings.effects.estimate[1:] / findings.scale.spread[1:5]
    assert found @ mean / (mean @ mean) == pytest.approx(1, abs=0.09)


def test_a_few_tiny_sites_own_intervals_cover():
    covered = []
    for seed in range(25):
        truths, run = tiny_sites(seed, 5)
        for truth, fit in zip(truths, run.fits.values(), strict=True):
            errors = fit.coefficients[1:] - truth * fit.scale.spread[1:5]
            covered.append(np.abs(errors) < 1.96 * np.sqrt(fit.covariance.diagonal()[1:]))
    assert np.mean(covered) > 0.9


def test_sites_that_differ_in_level_alone_are_not_said_to_differ_in_an_effect():
    """The column is constant within each site."""
    study, p_values = study_of("number"), []
    for random in map(np.random.default_rng, range(30)):
        tables = [
            site_rows("number", random, 100, 0.3, level=random.normal(0, 0.5), treated=share)
            for share in (0, 1, 0, 1)
        ]
        p_values.append(findings_of(study, tables).effects.heterogeneity_p[1])
    assert np.nanmin(p_values) > 1e-3
