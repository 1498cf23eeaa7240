"""Studies drafted from samples and dictionaries, and the file that they are written to."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fedmtl.drafting.draft import draft_study
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.tables.rows import gather
from fedmtl_client.tables.training import read_rows
from fedmtl_common.study.study import Study
from fedmtl_common.study.toml import render_study
from tests.tables import clinic
from tests.tables.clinic import HEART, STUDY, as_text, save

COUNT = 60
cycle = partial(clinic.cycle, count=COUNT)
RANDOM = np.random.default_rng(0)
BASE = {"x": RANDOM.normal(size=COUNT), "y": RANDOM.normal(size=COUNT)}


def features(draft):
    return {feature.name: feature for feature in draft.study.features}


def test_identifiers_and_free_text_are_left_out_aloud(tmp_path):
    unusable = {
        "code": [f"P{number}" for number in range(COUNT)],
        "patientID": np.arange(COUNT) // 3 + 500,
        "n": np.arange(COUNT) + 1,
        "story": [f"came in on day {number % 20} with a cough" for number in range(COUNT)],
        "Full name": [f"Ann {number % 15}" for number in range(COUNT)],
        "country": cycle("CH"),
        "blank": cycle(""),
    }
    table = BASE | unusable | {"year": np.arange(COUNT) + 1950, "acid": np.arange(COUNT) * 2}
    table = {"": np.arange(COUNT)} | table
    path = save(tmp_path, as_text(zip(*table.values(), strict=True), list(table)))
    draft = draft_study([path], "y")
    assert list(features(draft)) == ["x", "year", "acid"]
    assert all(f"Left out {name!r}" in " ".join(draft.notes) for name in unusable)
    assert "Left out a column that has no name." in draft.notes
    assert "n" in features(draft_study([path], "y", numbers=["N"]))


def test_no_rare_value_is_copied_and_the_sample_still_fits():
    table = BASE | {
        "job": [*cycle("nurse", "clerk")[2:], "astronaut", "astronaut"],
        "dose": [*RANDOM.normal(50, 5, COUNT - 1), 9999],
        "y": [*cycle("well", "ill")[1:], "kuru"],
    }
    draft = draft_study([table], "y", positive=["ill"])
    text = render_study(draft.study, draft.comments)
    assert not any(rare in text for rare in ("astronaut", "9999", "kuru"))
    assert features(draft)["job"].levels == ("clerk", "nurse", "other")
    assert read_rows(table, draft.study).count == COUNT
    local = draft_study([table], "y", positive=["ill"], private=False)
    assert "astronaut" in features(local)["job"].levels


def test_small_whole_numbers_are_codes_unless_they_look_like_a_count():
    table = BASE | {"cp": cycle(1, 2, 3.0, 4), "children": cycle(1, 2, 3), "cars": cycle(0, 1, 2)}
    draft = draft_study([table], "y")
    assert features(draft)["cars"].type == "number"
    assert features(draft)["cp"].levels == ("1", "2", "3", "4")
    assert features(draft)["children"].type == "number"
    assert all(flag in " ".join(draft.notes) for flag in ("--number cp", "--category children"))
    assert features(draft_study([table], "y", private=False))["cp"].type == "category"
    assert features(draft_study([table], "y", categories=["children"]))["children"].levels


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        (cycle("0", "1", "2", "3+"), {"levels": ("0", "1", "2", "3+")}),
        (cycle("+", "-"), {"levels": ("+", "-")}),
        (cycle("a", "b", "-"), {"levels": ("a", "b")}),
        (cycle("Yes", "Yes", "1", "No", "No", "FALSE"), {"levels": ("No", "Yes")}),
        (cycle("None", "mild", "Mild", "mild"), {"levels": ("mild", "None")}),
        ([f"{number}%" for number in range(COUNT)], {"type": "number", "unit": "%"}),
        ([*BASE["x"][20:], *["<5"] * 20], {"type": "number"}),
        ([*BASE["x"][1:], "oops"], {"type": "number"}),
        ([*BASE["x"][20:], *["unknown"] * 20], {"type": "number"}),
    ],
)
def test_types(cells, settings):
    feature = features(draft_study([BASE | {"z": cells}], "y"))["z"]
    assert {key: getattr(feature, key) for key in settings} == settings


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        *(("0", "1"), ("-1", "1"), ("9", "10"), ("no", "yes"), ("<=50K", ">50K"), ("-", "+")),
        *(("alive", "dead"), ("not admitted", "admitted"), ("control", "case"), ("low", "high")),
    ],
)
def test_the_positive_class_does_not_depend_on_row_order(negative, positive):
    for values in (cycle(negative, positive, positive), cycle(positive, negative, negative)):
        target = draft_study([BASE | {"y": values}], "y").study.target
        assert (target.negative, target.positive) == ((negative,), (positive,))


def test_three_text_values_need_a_choice():
    table = BASE | {"y": cycle("a", "b", "c")}
    with pytest.raises(TableError, match="--positive"):
        draft_study([table], "y")
    assert draft_study([table], "y", positive=["C", "a"]).study.target.negative == ("b",)
    assert draft_study([table], "y", missing={"y": ["c"]}).study.target.binary
    with pytest.raises(TableError, match="some but not all"):
        draft_study([table], "y", positive=["d"])


@pytest.mark.parametrize("positive", [["1", "2.0"], ["1,2"]])
def test_ways_to_name_the_positive_values(positive):
    target = draft_study([BASE | {"y": cycle(0, 1, 2)}], "y", positive=positive).study.target
    assert (target.negative, target.positive) == (("0",), ("1", "2"))


@pytest.mark.parametrize(("bound", "classes"), [(">0", [0, 0, 1, 1, 1]), (">=1", [0, 0, 0, 1, 1])])
def test_a_bound_classes_numbers_that_the_sample_lacks(tmp_path, bound, classes):
    draft = draft_study([BASE | {"y": cycle(0, 1)}], "y", positive=[bound])
    study = Study.load(save(tmp_path, render_study(draft.study, {}), "study.toml"))
    elsewhere = {"x": range(6), "y": [-1, 0, "0,5", 1, "?", 4]}
    assert gather(read_rows(elsewhere, study)).target.tolist() == classes
    assert study.target.classes == ("0", "1")
    with pytest.raises(TableError, match="'ill' is not a number"):
        read_rows({"x": [1], "y": ["ill"]}, study)


def test_a_bound_needs_numbers_and_does_not_hide_a_missing_code():
    with pytest.raises(TableError, match="needs numbers"):
        draft_study([BASE | {"y": cycle("a", "b")}], "y", positive=[">0"])
    literal = draft_study([BASE | {"y": cycle("<=50", ">50")}], "y", positive=[">50"])
    assert literal.study.target.positive == (">50",)
    table = BASE | {"y": [*BASE["y"][1:], 999]}
    study = draft_study([table], "y", positive=[">0"]).study
    assert "'y' is 999" in read_rows(table, study).notes[0]


def test_a_grade_that_the_sample_lacks_is_no_misspelling():
    draft = draft_study([BASE | {"y": cycle(0, 1)}], "y", positive=["1", "2"])
    assert draft.study.target.positive == ("1", "2")
    assert draft.notes == ("No row has y = '2'. The study keeps that for other sites.",)
    assert (
        "spelling"
        in draft_study([BASE | {"y": cycle("a", "b")}], "y", positive=["a", "bb"]).notes[0]
    )


def test_a_category_of_identifiers_is_left_out_for_its_rare_values():
    draft = draft_study([BASE | {"pid": range(COUNT)}], "y", categories=["pid"])
    assert "each of its 60 values is in fewer than 3 rows" in draft.notes[0]


def test_a_drafts_method_can_be_changed_by_its_name_alone(tmp_path):
    text = render_study(STUDY, {}).replace('name = "fusion"', 'name = "mocha"')
    assert Study.load(save(tmp_path, text, "study.toml")).method.name == "mocha"
    text = render_study(STUDY, {}).replace("# max_groups = 8", "max_groups = 2")
    assert Study.load(save(tmp_path, text, "study.toml")).method.max_groups == 2


def test_a_frame_declares_its_own_categories():
    ranks = cycle(10, 20, 30)
    for frame in (
        pd.DataFrame(BASE | {"z": pd.Categorical(ranks)}),
        pl.DataFrame(BASE | {"z": pl.Series(ranks).cast(pl.String).cast(pl.Categorical)}),
    ):
        assert features(draft_study([frame], "y", private=False))["z"].levels == ("10", "20", "30")


def test_a_misspelt_column_is_refused():
    with pytest.raises(TableError, match="no column 'xx'"):
        draft_study([BASE], "y", ignore=["xx"])


def test_the_raw_heart_traps(tmp_path, datasets):
    raw = sorted((datasets / "raw" / "heart").iterdir())
    paths = [save(tmp_path, f"{HEART}\n{path.read_text()}", path.name) for path in raw]
    draft = draft_study(paths, "num")
    assert draft.study.target.positive == ("1", "2", "3", "4")
    assert features(draft)["cp"].type == features(draft)["thal"].type == "category"
    assert all(flag in " ".join(draft.notes) for flag in ("--missing chol=0", "--ignore ca"))
    assert [read_rows(path, draft.study).count for path in paths] == [303, 294, 123, 200]
    alone = draft_study(paths[:1], "num")
    assert '--positive ">0"' in " ".join(alone.notes)


DICTIONARY = """\
Data dictionary
Variable,Type,Levels,Unit,Missing,Range,Reference,Description
mrn,id,,,,,,
chol,numeric,,mg/dl,0,50-700,,Serum cholesterol
cp,integer,1 = typical; 2 = atypical; 9 = not asked,,9,,2,
ward,categorical,"north, south",,,,,
arm,factor,drug,,,,,
,,placebo,,,,,
seen,date,,,,,,
smoker,boolean,,,,,,
died,binary,yes|no,,,,,
"""


def test_a_dictionary(tmp_path):
    path = save(tmp_path, DICTIONARY)
    sample = save(tmp_path, "name,type,died\n1,2,1\n3,4,0\n", "sample.csv")
    assert list(features(draft_study([sample], "died"))) == ["name", "type"]
    draft = draft_study([path], "died")
    found = {name: f.model_dump(exclude_defaults=True) for name, f in features(draft).items()}
    assert found.pop("chol") == {
        "name": "chol",
        "label": "Serum cholesterol",
        "unit": "mg/dl",
        "missing": ("0",),
        "range": (50, 700),
    }
    assert found.pop("seen")["type"] == "date"
    assert found["cp"]["reference"] == "2"
    assert {name: each["levels"] for name, each in found.items()} == {
        "cp": ("1", "2"),
        "ward": ("north", "south"),
        "arm": ("drug", "placebo"),
        "smoker": ("0", "1"),
    }
    assert draft.study.target.positive == ("yes",)
    assert "'mrn'" in draft.notes[0]
    assert found["cp"]["level_labels"] == {"1": "typical", "2": "atypical"}


def test_a_dictionary_labels_the_target_and_keeps_long_descriptions_as_comments(tmp_path):
    story = "measured at rest " * 5 + "twice"
    text = f"column,type,levels,description\nx,number,,{story}\ny,binary,0 = well|1 = ill,State\n"
    draft = draft_study([save(tmp_path, text)], "y")
    assert (draft.study.target.shown_name, draft.study.target.shown_outcome) == ("State", "= ill")
    assert (features(draft)["x"].label, draft.comments["x"]) == (None, story)
    bounded = draft_study([save(tmp_path, text)], "x", positive=[">=6.5"]).study.target
    assert (bounded.binary, bounded.at_least) == (True, 6.5)


@pytest.mark.parametrize(
    ("right", "wrong"), [("numeric", "numbr"), ("50-700", "high"), ("numeric", "category")]
)
def test_a_dictionary_fault_names_its_row(tmp_path, right, wrong):
    with pytest.raises(TableError, match="row 4"):
        draft_study([save(tmp_path, DICTIONARY.replace(right, wrong))], "died")


@pytest.mark.parametrize("method", ["fusion", "fusion-paper", "mocha"])
def test_the_study_file_reads_back_equal(tmp_path, method):
    awkward = {"name": 'a "b"\\\n#c\x1b', "type": "category", "levels": [*map(str, range(99))]}
    awkward |= {"label": "Étage", "level_labels": {"1": 'the "first"', "20": "top"}}
    content = STUDY.model_dump()
    content |= {"method": {"name": method}, "features": [*content["features"], awkward]}
    study = Study.parse(content, "the test")
    text = render_study(study, {"age": "in years\nformat = 2\x00"})
    assert Study.load(save(tmp_path, text, "study.toml")) == study
    assert "# in years" in text
    for field in type(study.method).model_fields.values():
        assert (field.description or "")[:40] in text
