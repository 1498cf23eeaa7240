"""The estimators of counts and of times, and the choices that shape a study."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import KFold, cross_val_score
from statsmodels.duration.hazard_regression import PHReg

import fedmtl
from fedmtl import FedmtlError, FusionCountRegressor, FusionRegressor, FusionSurvival
from fedmtl.estimators import site_scorer
from tests.model.outcomes import simulated, table

COLUMNS, TRUTH = ["site", "age", "dose"], [0.05, -0.5]
FOLDS = KFold(2, shuffle=True, random_state=0)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [(FusionCountRegressor, "fusion"), (fedmtl.MochaCountRegressor, "mocha")],
)
def test_a_count_regressor_finds_the_rate_ratios_and_predicts_as_simulate(estimator, method):
    frame = table("count")
    X, years = frame[COLUMNS], frame["years"]
    model = estimator(site_column="site").fit(X, frame["y"], exposure=years)
    np.testing.assert_allclose(model.coef_.mean(axis=0), TRUTH, rtol=0.15)
    expected = simulated("count", method=method).model("site").predict(frame)
    np.testing.assert_allclose(model.predict(X, exposure=years), expected, rtol=1e-5)
    np.testing.assert_allclose(model.predict(X, exposure=1) * years, expected, rtol=1e-5)
    with pytest.raises(FedmtlError, match="pass exposure="):
        model.predict(X)


def test_an_exposure_is_routed_to_the_score():
    frame = table("count")
    X, routed = frame[["age", "dose"]], {"sites": frame["site"], "exposure": frame["years"]}
    with sklearn.config_context(enable_metadata_routing=True):
        for scoring in None, site_scorer("r2"):
            estimator, more = FusionCountRegressor(), {"cv": FOLDS, "scoring": scoring}
            assert cross_val_score(estimator, X, frame["y"], params=routed, **more).min() > 0.6


def test_survival_takes_a_structured_y_or_an_event():
    frame = table("survival", rows=200)
    X, y = frame[COLUMNS], np.rec.fromarrays([frame["died"] == 1, frame["y"]], names="died,y")
    model = FusionSurvival(site_column="site").fit(X, y)
    other = FusionSurvival(site_column="site").fit(X, frame["y"], event=frame["died"])
    np.testing.assert_array_equal(model.coef_, other.coef_)
    pooled = PHReg(y["y"], X[["age", "dose"]], y["died"], strata=X["site"], ties="efron").fit()
    np.testing.assert_allclose(model.coef_.mean(axis=0), pooled.params, rtol=0.05)
    assert model.score(X, y) == fedmtl.evaluate(model.model_, frame).concordance.value
    assert cross_val_score(model, X, y, cv=FOLDS).min() > 0.65
    risks = model.predict_risk(X, [365, 30])
    np.testing.assert_array_equal(risks[:, 0], model.predict_risk(X, 365))
    assert np.all(risks[:, 0] > risks[:, 1])
    assert set(model.summary()["term"]) == {"age", "dose"}


@pytest.mark.parametrize(
    ("estimator", "kind", "more", "words"),
    [
        (FusionSurvival, "survival", {}, "with event="),
        (FusionSurvival, "survival", {"event": [1, 2] * 240}, "status == 2"),
        (FusionSurvival, "survival", {"event": [0] * 480}, "every time is censored"),
        (FusionSurvival, "survival", {"event": "died"}, "not a column's name"),
        (FusionSurvival, "survival", {"event": 1, "entry": 1e4}, "entry must come before"),
        (FusionCountRegressor, "number", {}, "a whole number of 0 or more"),
        (FusionCountRegressor, "count", {"exposure": [0, 1] * 240}, "above 0"),
    ],
)
def test_an_impossible_outcome_is_refused(estimator, kind, more, words):
    frame = table(kind)
    with pytest.raises(FedmtlError, match=words):
        estimator(site_column="site").fit(frame[COLUMNS], frame["y"], **more)


@pytest.mark.parametrize(
    "chosen",
    [
        {"curve": ["dose"], "log": ["age"]},
        {"interact": [("age", "dose")], "include": ["age>=40"]},
        {"flexible": True},
        {"person": "person"},
        {"method": "fusion-sealed"},
    ],
    ids=lambda chosen: next(iter(chosen)),
)
def test_a_parameter_does_what_its_flag_does(chosen):
    frame = table("number")
    frame["y"] += np.cos(2 * frame["dose"])
    if "person" in chosen:
        frame["person"] = np.arange(len(frame)) // 2
    X, y = frame.drop(columns="y"), frame["y"]
    predicted = FusionRegressor(site_column="site", **chosen).fit(X, y).predict(X)
    expected = simulated("number", frame, **chosen).model("site").predict(frame)
    np.testing.assert_allclose(predicted, expected, atol=1e-6)
    plain = FusionRegressor(site_column="site").fit(X[COLUMNS], y).predict(X)
    assert np.abs(predicted - plain).max() > 1e-4


def test_the_shared_effects_are_a_table_for_a_data_frame():
    frame = table("count")
    model = FusionCountRegressor(site_column="site")
    assert not hasattr(model, "shared_effects_")
    model.fit(frame[COLUMNS], frame["y"], exposure=frame["years"])
    dose = pd.DataFrame(model.shared_effects_).set_index("term").loc["dose"]
    assert dose["low"] < np.exp(-0.5 * dose["step"]) < dose["high"] < 1
    assert model.shared_effects_.to_polars().columns == list(model.shared_effects_.to_pandas())
    assert "dose" in str(model.shared_effects_)


def test_a_frames_own_first_level_is_the_reference():
    frame = table("number")
    arm = pd.Categorical(np.where(frame["dose"] > 0, "drug", "placebo"), ["placebo", "drug"])
    model = FusionRegressor().fit(pd.DataFrame({"arm": arm}), frame["y"], sites=frame["site"])
    assert model.terms_.tolist() == ["arm = drug"]
    assert model.coef_.max() < 0


@pytest.mark.parametrize("selector", [RFE, SelectFromModel])
def test_a_selector_keeps_the_column_that_matters_or_refuses(selector):
    frame = table("number")
    noise, site = np.random.default_rng(1).normal(size=len(frame)), np.repeat(np.arange(4), 120)
    X = np.column_stack([noise, frame["dose"]])
    chosen = selector(FusionRegressor()).fit(X, frame["y"], sites=site)
    assert chosen.get_support().tolist() == [False, True]
    with pytest.raises(FedmtlError, match="one coefficient for each column"):
        selector(FusionRegressor(site_column=0)).fit(np.c_[site, X], frame["y"]).get_support()
