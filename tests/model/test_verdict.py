"""The answer to "is it worth it?", at a site and in a simulation."""

from dataclasses import replace

import numpy as np
import pytest

from fedmtl.simulation import comparison
from fedmtl.simulation.comparison import Comparison, SiteScore, compare_by_folds, compare_on_test
from fedmtl.simulation.flexible import flexible_gain
from fedmtl.simulation.scores import Gain, verdict
from fedmtl.simulation.verdict import Verdict
from fedmtl_client.tables.training import read_sites
from tests.model.outcomes import CHOICES, simulated, table, truth
from tests.studies import small_study


def noisy_table(seed, sites, rows, spread):
    """Two classes, with three more columns. `spread` is that of the sites' coefficients."""
    frame, random = table("binary", seed, sites, rows), np.random.default_rng([seed, 1])
    more, site = random.normal(size=(len(frame), 3)), np.repeat(np.arange(sites), rows)
    columns = np.column_stack([np.ones(len(frame)), frame["age"] / 12 - 4, frame["dose"], more])
    own = (columns * random.normal(0, spread, (sites, 6))[site]).sum(axis=1)
    frame[["a", "b", "c"]] = more
    predictor = own if spread else truth(frame)
    return frame.assign(y=(predictor + random.logistic(size=len(frame)) > 0).astype(int))


def answer(run):
    return Verdict(compare_by_folds(run), run.state.study).answer


@pytest.mark.parametrize("seed", range(3))
def test_small_identical_sites_are_told_yes_and_unrelated_ones_are_not(seed):
    assert answer(simulated("binary", noisy_table(seed, 50, 25, spread=0))) == "Yes."
    assert answer(simulated("binary", noisy_table(seed, 10, 100, spread=1))) != "Yes."


def test_a_gain_that_is_surely_above_0_but_barely_worthwhile_is_not_a_yes():
    scores = [SiteScore(str(k), 50, 50, 1, 2, 0.989 + 0.004 * (-1) ** k) for k in range(10)]
    assert Verdict(Comparison("log loss", "", tuple(scores)), small_study()).answer == "Probably."


def test_a_cross_validated_gain_must_clear_a_higher_bar():
    scores = tuple(SiteScore(str(k), 50, 50, 1, 2, 0.986) for k in range(10))
    on_test = Comparison("log loss", "", scores)
    by_folds = replace(on_test, trained_on=compare_by_folds(simulated("number")).trained_on)
    answers = [Verdict(each, small_study()).answer for each in (on_test, by_folds)]
    assert answers == ["Yes.", "Probably."]


def test_copies_of_a_row_do_not_make_a_sites_gain_surer():
    run = simulated("number", table("number", rows=40))
    fit, held = run.fits["site 0"], run.assess("site 0")
    rows = np.repeat(np.arange(40), 5)
    copied = replace(
        held,
        outcomes=replace(held.outcomes[rows], person=rows.astype(np.uint64)),
        held_out_alone=held.held_out_alone[rows],
        held_out_joined=held.held_out_joined[rows],
    )
    once, often = Gain.of(fit, held), Gain.of(fit, copied)
    assert (often.standard_error, often.units) == pytest.approx((once.standard_error, 40))


@pytest.mark.parametrize(
    ("joined", "error", "units", "words"),
    [
        (0.9, 0.04, 100, "Joining helped"),
        (0.9, 0.04, 5, "seems to have helped"),
        (0.99, 0.004, 100, "seems to have helped"),
        (0.998, 0.0001, 100, "changed little"),
        (1.1, 0.1, 100, "These rows cannot tell"),
        (1.1, 0.01, 100, "did not help"),
    ],
)
def test_a_sites_verdict_claims_no_more_than_its_rows_show(joined, error, units, words):
    assert words in verdict(Gain("log loss", 1, joined, error, units))


@pytest.mark.parametrize("kind", CHOICES)
def test_one_model_suffers_from_the_sites_levels_unless_they_are_strata(kind):
    run, frame = simulated(kind, table(kind, rows=300)), table(kind, seed=1, rows=300)
    model, train = run.model("site"), {name: site.rows for name, site in run.sites.items()}
    test = read_sites(frame, model.study, "site", training=False).rows
    models = {site: (model, model.place(site)) for site in train}
    for scores in compare_by_folds(run), compare_on_test(train, test, models):
        excess = scores.overall.shared / scores.overall.fedmtl - 1
        assert abs(excess) < scores.worthwhile if kind == "survival" else excess > 0.02


def test_of_very_many_sites_some_are_validated_with_the_same_errors(monkeypatch):
    run = simulated("number", table("number", sites=12, rows=30))
    every = {score.site: score for score in compare_by_folds(run).sites}
    monkeypatch.setattr(comparison, "MOST_VALIDATED", 4)
    some = compare_by_folds(run)
    assert some.held_out_by.endswith("at 4 of the 12 sites")
    assert len(some.sites) == 4
    for score in some.sites:
        assert score.fedmtl == every[score.site].fedmtl
        assert score.shared == pytest.approx(every[score.site].shared, rel=0.05)


def advised(kind, frame):
    run = simulated(kind, frame)
    return flexible_gain(run.state.study, run.fits, {n: s.rows for n, s in run.sites.items()})


@pytest.mark.parametrize("kind", CHOICES)
def test_flexible_is_advised_for_a_bend_and_not_for_a_line(kind):
    frame = table(kind, rows=500)
    assert advised(kind, frame) is None
    # The same effect, of a column that shows it only through a fold.
    side = np.random.default_rng(1).choice([-1, 1], len(frame))
    assert advised(kind, frame.assign(age=side * (frame["age"] - 30))) > 0


def test_flexible_is_advised_for_a_product_and_not_for_tiny_sites_noise():
    frame = table("number", sites=40, rows=12)
    assert advised("number", frame) is None
    assert advised("number", frame.assign(y=frame["y"] + 2 * truth(frame) * frame["dose"])) > 0.1
