"""One site with no events, among a few, does not take the shared model's level with it."""

import numpy as np
import pytest

from fedmtl_client.model.building import shared_model
from tests.effects.trials import findings_of, site_rows, study_of


@pytest.mark.parametrize("outcome", ["binary", "count"])
def test_the_level_falls_no_further_than_a_pooled_mixed_models(outcome):
    """Three sites have a level of −0.7, give or take 0.3, and the fourth has no events.

    On such tables lme4's `glmer`, with a random level, gives −2.2 on average for both outcomes.
    """
    study, levels = study_of(outcome), []
    for random in np.random.default_rng(0).spawn(20):
        own = [*random.normal(-0.7, 0.3, 3), -40]
        findings = findings_of(study, [site_rows(outcome, random, 150, 0.5, level=x) for x in own])
        levels.append(shared_model(study, findings).equation.coefficients[0].coefficient)
    assert -2.1 < np.mean(levels) < -0.7
