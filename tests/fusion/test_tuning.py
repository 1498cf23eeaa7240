"""For each tuning constant, a design in which what a user gets is clearly worse without it.

Each figure is a mean over several studies. Its limit lies between what other seeds give with the
constant and without it.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.rows import Batch
from fedmtl_common.study.study import Study
from fedmtl_server.methods.fusion import fuse_gaussians, odd, structure
from tests.fusion.studies import EXACT, World, numeric_study
from tests.studies import BINARY

SEED = 0


def generators(count):
    return np.random.default_rng(SEED).spawn(count)


def study_of(numbers, *, knots=8, binary=False, flexible=True):
    """Every number has a curve, and if `flexible` every pair a product."""
    feature = {"knots": np.linspace(-2, 2, knots).tolist(), "curve": not flexible}
    features = [{"name": f"x{index}", **feature} for index in range(numbers)]
    target = {"name": "y", **(BINARY if binary else {})}
    return Study.parse({"target": target, "features": features, "flexible": flexible}, "a test")


def error(study, truth, *, sites, rows, studies, policy=None):
    """The mean squared error of the sites' linear predictors on fresh rows."""

    def draw(random):
        values = random.uniform(-2, 2, (rows, len(study.features)))
        if study.target.binary:
            return Batch(values, 1.0 * (random.logistic(size=rows) < truth(values)))
        return Batch(values, random.normal(truth(values)))

    misses = []
    for random in generators(studies):
        tables = {f"s{site}": [draw(random)] for site in range(sites)}
        for fit in run_study(study, tables, policy).fits.values():
            new = draw(random).values
            misses.append(study.encoding.design(new, fit.scale) @ fit.coefficients - truth(new))
    return np.mean(np.square(misses))


def lines(values):
    return 0.4 * values.sum(axis=1)


def one_pair(values):
    return lines(values) + values[:, 0] * values[:, 1]


def bowls(values):
    return (values**2 - 4 / 3).sum(axis=1)


def waves(values):
    return 2 * np.sin(2.5 * values).sum(axis=1)


def ripples(values):
    return np.sin(5 * values).sum(axis=1)


def test_an_ordinary_study_is_seldom_fitted_again_without_a_suspect():
    """`_SUSPECT` at 0 would fit nearly every study twice."""
    with patch.object(odd, "fit", wraps=odd.fit) as fit:
        for random in generators(12):
            World.draw(random).run()
    fits = fit.call_count / 12
    assert 1 <= fits < 1.5


def test_a_site_that_hides_in_the_spread_that_it_makes_is_named():
    """`_SUSPECT` at 1 would leave the judgement to the rough measure, which misses many."""

    def steeper(rows):
        return replace(rows, target=rows.target + 1.5 * rows.values[:, 0])

    named = []
    for random in generators(24):
        world = World.draw(random, sites=10, rows=80, spread=0.1).changed(steeper, ["site0000"])
        named.append(world.run(EXACT).state.finished.findings().odd_sites == ("site0000",))
    share = np.mean(named)
    assert share > 0.83


def test_two_coefficients_that_vary_together_borrow_from_each_other():
    """`_ABSORBED`: at the plain edge the pattern is seldom proposed."""
    misses = []
    for random in generators(30):
        truths = random.normal(0, 3, (10, 1)) * [1, -1]
        fused = fuse_gaussians(random.normal(truths), np.tile(np.eye(2), (10, 1, 1)))
        misses.append(fused.estimates - truths)
    miss = np.mean(np.square(misses))
    assert miss < 0.78


def test_patterns_that_are_only_chance_are_seldom_fitted():
    """`_EDGE_MARGIN`: with many sites, chance alone would pass the lowered edge in most studies."""
    with patch.object(structure, "fit", wraps=structure.fit) as fit:
        for random in generators(5):
            fuse_gaussians(random.normal(0, 1.4, (400, 30)), np.tile(np.eye(30), (400, 1, 1)))
    fits = fit.call_count / 5
    assert fits < 0.9


def test_one_real_pair_does_not_loosen_the_other_twenty():
    """With `_BLOCK_DOF` unbounded, all pairs would have one variance."""
    miss = error(study_of(7), one_pair, sites=4, rows=100, studies=4, policy=EXACT)
    assert miss < 0.095


def test_pairs_that_are_not_there_are_shrunk_together():
    """With `_BLOCK_DOF` at 0, each curve and pair would fit its own noise."""
    miss = error(study_of(10, knots=4), lines, sites=3, rows=100, studies=8, policy=EXACT)
    assert miss < 0.08


def test_a_few_sites_do_not_each_fit_curves_to_their_noise():
    """`_SHRUNK_EXCESS`: on the same rows, curves that are not there cost little beside lines."""
    curved = study_of(12, knots=5, binary=True, flexible=False)
    with_curves, without = (
        error(study, lines, sites=4, rows=600, studies=16, policy=EXACT)
        for study in (curved, numeric_study(12, binary=True))
    )
    cost = with_curves / without
    assert cost < 1.26


def test_waves_too_faint_to_measure_add_no_noise_to_the_rest():
    """`_FAINT`: each direction that is shared adds to the noise on all of them."""
    study = study_of(1, knots=20, flexible=False)
    miss = error(study, bowls, sites=10, rows=60, studies=16, policy=Policy(noise=3))
    assert miss < 0.05


def test_small_sites_with_two_classes_share_few_enough_directions_to_bear_the_noise():
    """`_LIKELIHOOD_ROWS`, against the two rows that a sum of squares needs."""
    study = study_of(8, knots=5, binary=True)
    miss = error(study, lambda values: values.sum(axis=1), sites=16, rows=120, studies=6)
    assert miss < 0.52


def test_small_sites_share_enough_of_a_curve_to_follow_its_ripples():
    """A curve's `_WIDTH`: at a line's, its later waves would pass for too faint."""
    miss = error(study_of(1, knots=15, flexible=False), ripples, sites=20, rows=60, studies=2)
    assert miss < 0.1


def test_a_smooth_curve_is_not_lost_among_its_rough_waves():
    """A curve's `_DECAY`: at 0, every wave would be expected to be as large as the first."""
    miss = error(study_of(3, knots=20, flexible=False), bowls, sites=6, rows=100, studies=3)
    assert miss < 0.11


def test_pairs_do_not_crowd_curves_out_of_what_small_sites_share():
    """A pair's `_WIDTH`: at a line's, pairs would take the few directions that are allowed."""
    miss = error(study_of(8), waves, sites=6, rows=70, studies=3)
    assert miss < 0.7
