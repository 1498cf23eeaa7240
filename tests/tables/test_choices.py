"""Times, counts, curves and eligibility: from a flag to the study file, and to the rows."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fedmtl import Aliases, FusionRegressor
from fedmtl.drafting.draft import draft_study
from fedmtl.drafting.knots import knots_from
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.tables.prediction import read_cases
from fedmtl_client.tables.rows import gather
from fedmtl_client.tables.training import read_rows
from fedmtl_common.errors import FedmtlError
from fedmtl_common.study.study import Study
from tests.tables.clinic import COUNT, cycle, one_feature, save, saved

RANDOM = np.random.default_rng(0)


TABLE = {
    "age": RANDOM.integers(10, 90, COUNT),
    "dose": RANDOM.lognormal(size=COUNT).round(3),
    "ward": cycle("a", "b", "c"),
    "time": RANDOM.exponential(100, COUNT).round(1) + 2,
    "status": cycle(0, 1),
}
TIMED = {"event": "status"}


def study_of(table=TABLE, target="time", **choices):
    return draft_study([table], target, **choices).study


def test_every_flag_reaches_the_study_file(tmp_path, cli):
    more = {"began": cycle(0, 1.5), "who": range(COUNT), "seen": cycle("2020-05-06", "2023-01-02")}
    flags = "--target time --event status --entry began --person who --curve age --log dose"
    flags += " --interact dose:ward --flexible --ignore seen"
    flags += " --include age>=18 ward=a,b seen<2024-01-01"
    cli("init", saved(tmp_path, TABLE | more), *flags.split(), "--out", tmp_path / "study")
    study = Study.load(tmp_path / "study" / "study.toml")
    age, dose, ward = study.features
    assert (study.target.event.positive, study.target.entry, study.person) == (
        ("1",),
        "began",
        "who",
    )
    assert age.curve and dose.log and study.flexible and ward.levels == ("a", "b")
    assert len(age.knots) == 8 and age.knots[0] > 17
    assert study.interactions[0].between == ("dose", "ward")
    adult, wards, early = study.include
    assert (adult.at_least, wards.levels, early.below) == (18, ("a", "b"), date(2024, 1, 1))
    table = read_rows(TABLE | more, study)
    eligible = (TABLE["age"] >= 18) & (np.array(TABLE["ward"]) != "c")
    assert table.ineligible == np.sum(~eligible) and f"{table.ineligible} rows" in table.notes[0]
    rows = gather(table)
    assert_array_equal(rows.extra, np.c_[TABLE["time"], more["began"]][eligible])
    assert_array_equal(rows.target, np.array(TABLE["status"])[eligible])
    assert rows.person is not None


@pytest.mark.parametrize(
    ("censored", "event"),
    [
        (0, 1),
        (1, 2),
        ("no", "yes"),
        ("Alive", "Dead"),
        ("censored", "failure"),
        ("remission", "died"),
        ("0:LIVING", "1:DECEASED"),
        ("event-free", "event"),
    ],
)
def test_a_status_is_drafted_rightly_and_said(censored, event):
    draft = draft_study([TABLE | {"status": cycle(event, censored, censored)}], "time", **TIMED)
    assert draft.study.target.event.positive == (str(event),)
    assert f"The event is status = '{event}'" in draft.notes[0]


@pytest.mark.parametrize(
    ("name", "values"), [("status", (0, 1, 2)), ("status", "AD"), ("CNSR", (0, 1))]
)
def test_a_status_in_doubt_needs_its_event_named(name, values):
    table = TABLE | {name: cycle(*values)}
    with pytest.raises(TableError, match="--positive"):
        study_of(table, event=name)
    chosen = str(values[0])
    assert study_of(table, event=name, positive=[chosen]).target.event.positive == (chosen,)


@pytest.mark.parametrize(
    ("target", "choices", "name", "bad", "cause"),
    [
        ("time", TIMED, "time", -1, "0 or more"),
        ("time", TIMED | {"entry": "dose"}, "dose", 5_000, "entry must come before"),
        ("age", {"count": True}, "age", 2.5, "a whole number"),
        ("age", {"exposure": "time"}, "time", 0, "above 0"),
        ("age", {"log": ["dose"]}, "dose", 0, "logarithm"),
    ],
)
def test_impossible_values_are_refused_by_row(target, choices, name, bad, cause):
    table = TABLE | {"time": TABLE["time"] + 100}
    study = study_of(table, target, **choices)
    with pytest.raises(TableError, match=f"row 8, column '{name}'.*{cause}"):
        read_rows(table | {name: np.where(np.arange(COUNT) == 7, bad, table[name])}, study)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"entry": "age"}, "needs --event"),
        (TIMED | {"count": True}, "not both"),
        ({"curve": ["ward"]}, "'ward' is a category"),
        ({"curve": ["status"], "numbers": ["status"]}, "too few distinct values"),
        ({"interact": ["age"]}, "as in age:sex"),
        ({"log": ["dose"], "ignore": ["dose"]}, "'dose' is not a feature"),
        ({"include": ["age"]}, "Put quotes"),
        ({"include": ["18<age<65"]}, "a rule of its own"),
        ({"include": ["age>200"]}, "no row is eligible"),
    ],
)
def test_choices_that_make_no_sense_are_refused(choices, cause):
    with pytest.raises(FedmtlError, match=cause):
        study_of(**choices)


@pytest.mark.parametrize(
    ("rule", "cells", "kept"),
    [
        ("z!=b", ["a", "B", "", "c"], [0, 3]),
        ("z=yes", ["Y", "no", "1", "TRUE"], [0, 2, 3]),
        ("z>=30", [">60", "29", "30", "<15"], [0, 2]),
        ("z<50", ["45%", "50%", "NA", "5%"], [0, 3]),
        ("z<=2020-06-30", ["30/06/2020 14:00", "01/07/2020", "", "01/01/2019"], [0, 3]),
    ],
)
def test_eligibility_by_a_column_that_is_no_feature(rule, cells, kept):
    table = {"x": [0, 1.0, 2, 3], "y": [0.5, 1, 2, 7], "z": cells}
    study = study_of(table, "y", include=[rule], ignore=["z"])
    table["x"][1] = "not read"
    for training in (True, False):
        assert gather(read_rows(table, study, training=training)).values[:, 0].tolist() == kept


@pytest.mark.parametrize("missing", [{}, {"age": ["999"]}])
def test_a_code_is_not_within_the_bounds(missing):
    age = np.where(np.arange(COUNT) < 10, 999, TABLE["age"])
    table = {"age": age, "y": TABLE["dose"]}
    draft = draft_study([table], "y", include=["age>=50"], missing=missing)
    assert ("'age' is '999' are not eligible" in " ".join(draft.notes)) == (not missing)
    study = draft.study
    (feature,) = study.features
    assert feature.codes + feature.missing == ("999",)
    for training in (True, False):
        rows = read_rows(table, study, training=training)
        assert_array_equal(gather(rows).values[:, 0], age[(age >= 50) & (age < 999)])
        assert rows.ineligible == np.sum((age < 50) | (age == 999))


@pytest.mark.parametrize(
    ("rule", "far", "eligible"), [("age>=10", 999, False), ("age>=-99", -99, True)]
)
def test_a_far_value_that_only_a_site_has_is_as_eligible_as_a_code(rule, far, eligible):
    table = {"age": TABLE["age"], "y": TABLE["dose"]}
    study, odd = study_of(table, "y", include=[rule]), np.arange(COUNT) < 10
    table["age"] = np.where(odd, far, table["age"])
    trained = read_rows(table, study)
    scored = read_rows(table, study, aliases=trained.aliases, training=False)
    for rows in trained, scored:
        assert_array_equal(
            gather(rows).values[:, 0], np.where(odd, np.nan, table["age"])[eligible | ~odd]
        )
        assert rows.ineligible == 10 * (not eligible)
    assert any("so they are not eligible" in note for note in trained.notes) != eligible


@pytest.mark.parametrize(("rules", "notes"), [(["age>=10", "age>5"], 1), (["age<120"], 0)])
def test_a_far_value_that_lets_rows_in_is_pointed_out_where_it_is_no_feature(rules, notes):
    age = np.where(np.arange(COUNT) < 10, 999, TABLE["age"])
    table = {"age": age, "x": TABLE["age"], "y": TABLE["dose"]}
    study = study_of(table, "y", include=rules, ignore=["age"])
    assert sum("'age' is 999 in 10 rows" in n for n in read_rows(table, study).notes) == notes
    said = read_rows(table, study, aliases=Aliases(missing={"age": ["999"]}))
    assert said.ineligible == 10
    assert not any("999" in note for note in said.notes)


@pytest.mark.parametrize(("rules", "kept"), [([], [1, 3]), (["x>=0"], [0, 1, 3])])
def test_a_code_that_is_a_limit_or_one_of_the_bounds_is_a_number(rules, kept):
    drafted = study_of({"x": TABLE["age"], "y": TABLE["dose"]}, "y", include=["x>-5", *rules])
    study = one_feature(codes=["0", ">60"]).model_copy(update={"include": drafted.include})
    table = {"x": ["0", "50", "-8", ">60"], "y": [0, 1, 2, 3]}
    assert gather(read_rows(table, study)).target.tolist() == kept


def test_a_value_that_the_aliases_map_onto_missing_is_not_eligible():
    study = one_feature().model_copy(update={"include": study_of(include=["ward!=c"]).include})
    table = {"x": [1, 2, 3, 4], "y": [0, 1, 2, 3], "ward": ["a", "lost", "c", "old b"]}
    aliases = Aliases(levels={"ward": {"lost": "NA", "old b": "b"}})
    assert gather(read_rows(table, study, aliases=aliases)).target.tolist() == [0, 3]


def test_a_level_that_no_row_has_is_pointed_out():
    assert "No row has ward = 'bb'" in draft_study([TABLE], "dose", include=["ward=a,bb"]).notes[0]


def test_a_limit_that_does_not_settle_eligibility_is_refused():
    study = one_feature().model_copy(update={"include": study_of(include=["age>=70"]).include})
    with pytest.raises(TableError, match="'>60' does not tell whether age >= 70"):
        read_rows({"x": [1, 2], "y": [1, 2], "age": [75, ">60"]}, study)


def test_a_follow_up_time_drafted_as_a_number_loses_its_status():
    table = TABLE | {"smoking status": cycle("no", "yes")}
    draft = draft_study([table], "time")
    assert [f.name for f in draft.study.features] == ["age", "dose", "ward", "smoking status"]
    assert "--event status" in draft.notes[0]
    for kept in (study_of(table, "dose"), study_of(table, categories=["status"])):
        assert "status" in [feature.name for feature in kept.features]


def test_a_count_drafted_as_a_number_is_noted():
    table = {"x": TABLE["dose"], "y": RANDOM.poisson(2.5, COUNT)}
    assert "--count" in draft_study([table], "y").notes[0]
    assert (
        "--exposure person_years"
        in draft_study([table | {"person_years": TABLE["time"]}], "y").notes[0]
    )
    assert not draft_study([table], "y", count=True).notes
    assert "--count" not in " ".join(draft_study([table], "x").notes)


@pytest.mark.parametrize("seed", range(20))
def test_knots_rise_near_the_quantiles_and_are_nobodys_value(seed):
    random = np.random.default_rng(seed)
    unit = 10.0 ** random.integers(-6, 7)
    values = (random.lognormal(3, random.uniform(0.3, 1), 400) + 1).round(seed % 3) * unit
    knots = np.array(knots_from(values, curved=True, positive=True, columns=1))
    assert len(knots) == 8 and np.all(np.diff(knots, prepend=0) > 0)
    assert not np.isclose(values[:, None], knots, rtol=1e-12, atol=0).any()
    assert_allclose((values[:, None] < knots).mean(axis=0), np.linspace(0.02, 0.98, 8), atol=0.08)


def test_knots_of_few_values_and_of_a_value_that_most_rows_share():
    low, high = knots_from(np.r_[np.zeros(500), 1], curved=True, positive=False, columns=1)
    assert low < 0 < 1 < high < 1.5
    spent = np.r_[np.zeros(900), RANDOM.uniform(100, 200, 100)]
    assert_allclose(
        knots_from(spent, curved=True, positive=False, columns=1), np.linspace(102, 198, 8), atol=15
    )


def test_a_small_sample_gets_fewer_knots():
    assert len(knots_from(TABLE["dose"][:15], curved=True, positive=True, columns=1)) == 5


def test_knots_come_from_the_whole_of_a_long_sorted_table():
    x = np.linspace(0, 100, 700_000)
    knots = study_of({"x": x, "y": np.sin(x)}, "y", curve=["x"]).features[0].knots
    assert_allclose(knots, np.linspace(2, 98, len(knots)), atol=1.5)


DICTIONARY = """\
column,type,levels,range
age,number,,20 to 90
stage,number,1|2|3,
grade,category,1|2|3|9,
status,binary,1 = died|2 = alive,
time,number,,
"""


def test_a_dictionary_takes_every_choice(tmp_path):
    choices = {"categories": ["stage"], "numbers": ["grade"], "missing": {"grade": ["9"]}}
    study = study_of(save(tmp_path, DICTIONARY), curve=["age"], **choices, **TIMED)
    age, stage, grade = study.features
    assert age.knots == tuple(range(20, 91, 10)) and stage.levels == ("1", "2", "3")
    assert (grade.type, grade.missing, study.target.event.positive) == ("number", ("9",), ("1",))
    with pytest.raises(TableError, match="needs the usual range of 'stage'"):
        study_of(save(tmp_path, DICTIONARY), interact=["stage:age"])


def test_an_estimator_drafts_as_simulate_does():
    table = pd.DataFrame(
        TABLE | {"pain": cycle(1, 2, 3, 4), "age": [*TABLE["age"][9:], *[999] * 9]}
    )
    fitted = FusionRegressor().fit(table.drop(columns="dose"), table["dose"])
    assert fitted.model_.study.features == study_of(table, "dose", private=False).features
    ordered = table[["ward"]].astype(pd.CategoricalDtype(["c", "a", "b"]))
    assert FusionRegressor().fit(ordered, table["dose"]).terms_.tolist() == ["ward = a", "ward = b"]


def test_cases_hand_back_kept_text_and_the_exposure(tmp_path):
    study = study_of({"x": [1.5, 2], "y": [0, 3], "t": [1, 2]}, "y", exposure="t")
    path = save(tmp_path, "id,x,t\n007,1.50,2\n,3,\n")
    extra = study.family.columns(study.target)[1:]
    (chunk,) = read_cases(path, study.encoding, keep=["id", "x"], extra=extra)
    assert [each.tolist() for each in chunk.kept.values()] == [["007", ""], ["1.50", "3"]]
    assert_array_equal(chunk.extra[:, 0], [2, np.nan])


@pytest.mark.parametrize("log", [[], ["dose"]])
def test_an_interaction_is_measured_from_a_usual_value(log):
    dose = study_of(interact=["dose:ward"], log=log, **TIMED).features[1]
    assert 0.35 < np.mean(TABLE["dose"] < dose.centre) < 0.65


@pytest.mark.parametrize("role", ["exposure", "weight"])
def test_a_missing_code_in_a_column_that_is_no_feature_leaves_its_row_out(role):
    table = {"x": [1.5, 2, 3, 4.5], "y": [0, 3, 1, 2], "t": [1.5, 999.0, 2, 3]}
    study = study_of(table, "y", count=True, missing={"t": ["999"]}, **{role: "t"})
    assert_array_equal(gather(read_rows(pd.DataFrame(table), study)).target, [0, 1, 2])


@pytest.mark.parametrize(("columns", "expected"), [(100, 8), (150, 6), (1_000, 4)])
def test_very_many_columns_get_fewer_knots_each(columns, expected):
    values = np.random.default_rng(0).normal(size=1_000)
    assert len(knots_from(values, curved=True, positive=False, columns=columns)) == expected
