"""Codes for "not recorded" in a draft: in a dictionary, in labels, and in the outcome."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fedmtl.drafting.draft import draft_study
from fedmtl_client.tables.rows import gather
from fedmtl_client.tables.training import read_rows
from tests.tables.clinic import save

X = np.random.default_rng(0).normal(size=60)


def from_dictionary(folder, *rows, **choices):
    text = "\n".join(["column,type,levels,missing,range", *rows, "z,number,,,"])
    return draft_study([save(folder, text)], "y", **choices)


def labelled(folder, name, values, labels):
    path = folder / "table.sav"
    frame = pd.DataFrame({"x": X, "y": X[::-1]} | {name: np.resize(values, 60).astype(float)})
    pyreadstat.write_sav(frame, path, variable_value_labels={name: labels})
    return path


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ("a,number,,-9 = refused|999,", {"missing": ("-9", "999")}),
        ('a,number,,"-9 = refused, -8 = lost, or late",', {"missing": ("-9", "-8")}),
        ("a,category,1=a|2=b|9=unknown,9=unknown,", {"missing": ("9",), "levels": ("1", "2")}),
        ('a,number,"999 = unknown, not asked",,', {"codes": ("999",)}),
        ('a,category,"1 = yes, daily, 2 = no",,', {"levels": ("1", "2")}),
        ('a,category,"1, 18-30 | 2: 31-50",,', {"levels": ("1", "2")}),
        ("a,category,08:30|12:00,,", {"levels": ("08:30", "12:00")}),
        ("a,integer,0 = no pain|10 = worst,,0 to 10", {"type": "number", "range": (0, 10)}),
        ("a,integer,1 = male|2 = female,,1 to 2", {"type": "category"}),
    ],
)
def test_a_dictionary_may_say_what_its_codes_mean(tmp_path, row, settings):
    feature = from_dictionary(tmp_path, "y,number,,,", row).study.features[0]
    assert {key: getattr(feature, key) for key in settings} == settings


def test_a_dictionarys_text_can_be_asked_for_as_a_number(tmp_path):
    study = from_dictionary(tmp_path, "y,text,,,", "a,text,,,", numbers=["y", "a"]).study
    assert [(each.name, each.type) for each in study.features] == [("a", "number"), ("z", "number")]


@pytest.mark.parametrize("choices", [{}, {"count": True}, {"positive": [">5"]}])
def test_a_code_labelled_as_no_answer_is_no_value_of_the_target(tmp_path, choices):
    path = labelled(tmp_path, "y", [*range(59), 60], {60: "Don't know"})
    study = draft_study([path], "y", **choices).study
    assert len(gather(read_rows(path, study)).target) == 59
    draft = from_dictionary(tmp_path, "y,number,60 = refused,,", **choices)
    assert draft.study.target.missing == ("60",) and "--number y" in draft.notes[0]
    kept = from_dictionary(tmp_path, "y,number,60 = refused,,", numbers=["y"], **choices)
    assert kept.study.target.missing == ()


@pytest.mark.parametrize("positive", [[], ["1"], ["Yes"]])
@pytest.mark.parametrize("label", ["Unknown", "Refused"])
def test_no_answer_is_neither_class(tmp_path, positive, label):
    path = labelled(tmp_path, "y", [0, 1, 2], {0: "No", 1: "Yes", 2: label})
    study = draft_study([path], "y", positive=positive).study
    assert gather(read_rows(path, study)).target.tolist() == [0, 1] * 20


@pytest.mark.parametrize(
    ("levels", "positive"),
    [
        ("0 = better|1 = same|2 = declined", "0"),
        ("0 = alive|1 = stroke|2 = death of unknown cause", "1"),
        ("0 = none|1 = known|2 = unknown", "1,2"),
        ("0 = none|1 = known|2 = unknown", "unknown"),
        ("0 = agreed|2 = refused", "0"),
    ],
)
def test_a_class_that_only_sounds_like_no_answer_stays(tmp_path, levels, positive):
    target = from_dictionary(tmp_path, f"y,category,{levels},,", positive=[positive]).study.target
    assert "2" in target.positive + target.negative


@pytest.mark.parametrize("code", [-9, 999])
def test_two_classes_and_a_far_code_are_two_classes(code):
    table = {"x": X, "y": np.resize([0, 1, 0, 1, code], 60)}
    study = draft_study([table], "y").study
    assert study.target.binary
    assert gather(read_rows(table, study)).target.tolist() == [0, 1] * 24


def test_a_follow_up_and_its_status_have_codes_too(tmp_path):
    rows = "y,number,9999 = not known,,", "e,category,0 = alive|1 = dead|9 = unknown,,"
    target = from_dictionary(tmp_path, *rows, event="e").study.target
    assert (target.missing, target.event.missing) == (("9999",), ("9",))
    assert (target.event.positive, target.event.negative) == (("1",), ("0",))


def test_doubtful_readings_of_a_target_are_said_aloud(tmp_path):
    (note,) = from_dictionary(tmp_path, "y,category,1 = home|2 = ward|3 = died,,").notes
    assert "codes are taken as a quantity" in note
    table = {"x": X, "y": ["yes", "no", "unknown"] * 20}
    (note,) = draft_study([table], "y", positive=["yes"]).notes
    assert "--missing y=unknown" in note


def test_a_labelled_level_can_be_called_missing(tmp_path):
    path = labelled(tmp_path, "arm", [1, 2, 9], {1: "drug", 2: "placebo", 9: "left"})
    study = draft_study([path], "y", missing={"arm": ["9"]}).study
    assert np.isnan(gather(read_rows(path, study)).values).sum() == 20


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize(
    ("name", "size", "labels"),
    [
        ("a", 3, {0: "None", 1: "Mild", 2: "Severe"}),
        ("a", 3, {0: "Unknown", 1: "Mild", 2: "Severe"}),
        ("a", 20, {0: "None"}),
        ("y", 2, {0: "None", 1: "Any"}),
    ],
)
def test_a_label_does_not_blank_a_real_value(tmp_path, private, name, size, labels):
    path = labelled(tmp_path, name, range(size), labels)
    rows = gather(read_rows(path, draft_study([path], "y", private=private).study))
    assert (rows.target if name == "y" else rows.values[:, 0]).tolist() == [*range(size)] * (
        60 // size
    )
