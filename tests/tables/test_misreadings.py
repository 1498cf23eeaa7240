"""Tables that could be misread in silence are read rightly, or refused with what decides."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from fedmtl.drafting.draft import draft_study
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.tables.rows import gather
from fedmtl_client.tables.training import read_rows, read_sites
from fedmtl_common.study.study import Study
from tests.sources.saving import workbook
from tests.tables.clinic import COUNT, column, cycle, one_feature, read, save, saved

RANDOM = np.random.default_rng(0)
BASE = {"x": RANDOM.normal(50, 10, COUNT).round(2), "y": RANDOM.normal(size=COUNT).round(3)}
DATE = one_feature(type="date")


def drafted(source, **choices):
    draft = draft_study([source], "y", **choices)
    return {feature.name: feature for feature in draft.study.features}, " ".join(draft.notes)


def days_from(first, step):
    return [first + timedelta(step * number) for number in range(COUNT)]


def test_two_digit_years_across_the_turn_of_the_century_need_the_setting(tmp_path, any_length):
    born = days_from(date(1921, 3, 2), 131)
    cells = [f"{day:%d-%b-%y}" for day in born]
    with pytest.raises(TableError, match="first_year = 1920"):
        column(tmp_path, cells, DATE)
    assert_array_equal(column(tmp_path, cells, DATE, first_year=1910), column(tmp_path, born, DATE))
    later = days_from(date(1950, 3, 2), 211)
    cells = [f"{day:%d-%b-%y}" for day in later]
    assert_array_equal(column(tmp_path, cells, DATE), column(tmp_path, later, DATE))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y"])
def test_dates_that_a_spreadsheet_has_half_swapped_are_refused(tmp_path, form):
    def book(is_date):
        days = days_from(date(2021, 1, 1), 5)
        rows = [[day if is_date(day) else day.strftime(form), 1] for day in days]
        return workbook(tmp_path / "seen.xlsx", seen=[["x", "y"], *rows])

    with pytest.raises(TableError, match="swapped the day and the month"):
        read(book(lambda day: day.day <= 12), DATE)
    assert_array_equal(np.diff(read(book(lambda day: day.month < 5), DATE)[:, 0]), 5)


@pytest.mark.parametrize(
    "levels",
    [
        ("007", "07", "7"),
        ("038", "0038", "401.1", "401.10", "V45.8"),
        ("00440", "4280", "58881", "7806"),
        ("250.1", "250.10", "401.9", "428"),
        ("0", "1", "5", "0,5", "1,5"),
        ("AA", "Aa", "aa"),
        ("a", "A", "b", "B"),
        ("ハス", "バス", "パス"),
        ("má", "mà", "mã"),
        ("1", "2", "4", "1,2", "2,4", "1,4"),
        ("1", "3", "1,3", "1,2,3"),
    ],
)
def test_distinct_values_stay_distinct_levels(tmp_path, any_length, levels):
    path = saved(tmp_path, BASE | {"z": cycle(*levels)})
    study = draft_study([path], "y", categories=["z"] * (levels[0] == "007")).study
    listed = study.features[1].levels
    assert sorted(listed) == sorted(levels)
    assert [listed[int(code)] for code in read(path, study)[:, 1]] == cycle(*levels)


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        ([f"{x:06.2f}" for x in BASE["x"]], ","),
        ([f"{round(x):03}" for x in BASE["x"]], ","),
        (cycle("1", "1,5", "2", "2,5", "3", "3,5", "4", "4,5", "5"), ";"),
        ([f"{x / 10:.1f}".replace(".", ",") for x in BASE["x"]], ","),
    ],
)
def test_padded_quantities_and_decimal_commas_stay_numbers(tmp_path, cells, delimiter):
    table = {"y": cycle(0, 1)} if delimiter == ";" else BASE
    features, _ = drafted(saved(tmp_path, table | {"z": cells}, delimiter=delimiter))
    assert features["z"].type == "number"


def test_choices_in_a_number_are_refused_where_decimals_have_points(tmp_path):
    path = saved(tmp_path, BASE | {"z": cycle("1", "1,2", "2,3")})
    study = Study(target={"name": "y"}, features=[{"name": "x"}, {"name": "z"}])
    with pytest.raises(TableError, match=r'several choices.*decimal = ","'):
        read(path, study)
    assert read(path, study, decimal=",")[1, 1] == 1.2


def test_dates_written_as_eight_digits_are_dates():
    days = [int(f"{day:%Y%m%d}") for day in days_from(date(2020, 1, 1), 7)]
    study = draft_study([BASE | {"z": days}], "y").study
    assert_array_equal(np.diff(read(BASE | {"z": days}, study)[:, 1]), 7)


def test_every_merge_is_said(tmp_path):
    path = saved(
        tmp_path, BASE | {"z": cycle("Mild", "mild", "mild", "severe"), "s": cycle(*"MmFf")}
    )
    draft = draft_study([path], "y")
    assert [len(feature.levels) for feature in draft.study.features] == [0, 2, 2]
    assert "'Mild' and 'mild' are taken as one level" in " ".join(draft.notes)
    assert "In 'z', read 'Mild' as 'mild'." in read_rows(path, draft.study).notes


def test_a_site_keeps_a_distinction_that_the_study_lacks(tmp_path):
    study = one_feature(type="category", levels=["042", "0042", "250.1"])
    with pytest.raises(TableError, match="'42' could be any of the levels"):
        column(tmp_path, ["42"], study)
    with pytest.raises(TableError, match=r"'250.10' and another value here differ"):
        column(tmp_path, ["250.1", "250.10"], study)
    levels = {"x": {"250.10": "250.1", "42": "0042"}}
    assert column(tmp_path, ["250.1", "250.10", "42", "042"], study, levels=levels).tolist() == [
        2,
        2,
        1,
        0,
    ]


def test_a_level_that_may_be_misread_does_not_become_other(tmp_path):
    study = one_feature(type="category", levels=["Łódź", "other"], other="other")
    path = save(tmp_path, "x,y\nŁódź,1\n".encode("cp1250"))
    try:
        assert read(path, study)[0, 0] == 0
    except TableError as error:
        assert "encoding" in str(error)
    assert read(save(tmp_path, "x,y\nKraków,1\n"), study)[0, 0] == 1


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("V1", np.sort(RANDOM.choice(5_000, COUNT, replace=False))),
        ("V1", RANDOM.choice(160, COUNT, replace=False) + 700),
        ("n", np.arange(COUNT) % 40),
        *(
            (name, RANDOM.choice(10**6, COUNT, replace=False))
            for name in ("...1", "__index_level_0__", "SEQN", "PID", "USUBJID", "Unnamed: 0.1")
        ),
    ],
)
def test_row_numbers_are_left_out(name, numbers):
    features, notes = drafted({name: numbers} | BASE)
    assert list(features) == ["x"] and f"Left out {name!r}" in notes


def test_whole_measurements_are_no_row_numbers():
    table = {
        "age": np.sort(RANDOM.integers(20, 90, COUNT)),
        "lipid": RANDOM.integers(0, 300, COUNT),
    }
    table["price"] = RANDOM.choice(10**6, COUNT, replace=False)
    assert list(drafted(table | BASE)[0]) == ["age", "lipid", "price", "x"]


def test_copies_of_rows_are_counted_and_coincidences_are_not(tmp_path, any_length):
    def notes(ids):
        table = {"ward": cycle("a", "b"), "x": cycle(1, 2, 3), "y": cycle(0, 1, 1, 5)} | ids
        return " ".join(read_rows(saved(tmp_path, table), one_feature()).notes)

    assert "120 rows" in (said := notes({"mrn": cycle(*range(36))})) and "84 repeat" in said
    assert not notes({"mrn": range(COUNT)}) + notes({})


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (["45%", "50%", "60%"], "%"),
        (["21 kg/m²", "30.5 kg/m2", "27 kg/m2"], "kg/m2"),
        (["61 kg", "70.5 kg", "58kg", "90 KG"], "kg"),
    ],
)
def test_a_column_in_which_every_value_has_its_unit(cells, unit):
    features, _ = drafted({"w": cells, "y": BASE["y"][: len(cells)]})
    assert (features["w"].type, features["w"].unit) == ("number", unit)


def test_init_takes_aliases(tmp_path, cli):
    rows = list(zip(BASE["x"].tolist(), BASE["y"].tolist(), strict=True))
    path = workbook(tmp_path / "book.xlsx", old=[["a", "y"], *rows], new=[["b", "y"], *rows])
    aliases = save(tmp_path, 'sheet = "new"\n[columns]\nb = "dose"', "aliases.toml")
    cli("init", path, "--target", "y", "--aliases", aliases, "--out", tmp_path / "study")
    assert Study.load(tmp_path / "study" / "study.toml").features[0].name == "dose"


REDCAP = """\
Variable / Field Name,Form Name,Field Type,Field Label,"Choices, Calculations, OR Slider Labels",\
Text Validation Type OR Show Slider Number,Text Validation Min,Text Validation Max,Identifier?
study_no,entry,text,Study number,,integer,,,
intro,entry,descriptive,Please answer all,,,,,
zip,entry,text,Postcode,,integer,,,y
band,entry,dropdown,Age band,"1, 18-39 | 2, 40, or over",,,,
pain,entry,checkbox,Pain,"1, Head | -9, Unsure",,,,
bmi,entry,calc,BMI,"round([kg]/[m]^2, 1)",,,,
seen,entry,text,Seen on,,date_dmy,2020-01-01,2024-12-31,
y,end,yesno,Readmitted,,,,,
"""
RAW = {
    "study_no": range(COUNT),
    "redcap_repeat_instance": cycle(1, 2),
    "band": cycle(1, 2, 2),
    "pain___1": cycle(0, 0, 0, 1),
    "pain____9": cycle(1, 0, 0, 0, 0),
    "bmi": BASE["x"],
    "seen": days_from(date(2021, 1, 1), 3),
    "entry_complete": cycle(2, 2, 0),
    "y": cycle(1, 0),
}


def test_redcaps_dictionary_fits_both_its_exports(tmp_path):
    study = draft_study([save(tmp_path, REDCAP)], "y", curve=["seen"]).study
    assert [feature.name for feature in study.features] == [
        "band",
        "pain___1",
        "pain____9",
        "bmi",
        "seen",
    ]
    labelled = {
        "Age band": cycle("18-39", "40, or over", "40, or over"),
        "Pain (choice=Head)": cycle(*["Unchecked"] * 3, "Checked"),
        "Pain (choice=Unsure)": cycle("Checked", *["Unchecked"] * 4),
        "BMI": RAW["bmi"],
        "Seen on": RAW["seen"],
        "Readmitted": cycle("Yes", "No"),
    }
    assert_array_equal(read(labelled, study), read(RAW, study))


def test_redcaps_bookkeeping_is_no_feature(tmp_path):
    assert list(drafted(RAW)[0]) == ["band", "pain___1", "pain____9", "bmi", "seen"]
    rows = "".join(
        f"{x},Complete,{y},{'Complete' if y > 0 else 'Incomplete'}\n"
        for x, y in zip(*BASE.values(), strict=True)
    )
    assert list(drafted(save(tmp_path, f"BMI,Complete?,y,Complete?\n{rows}"))[0]) == ["BMI"]
    assert "course_complete" in drafted(BASE | {"course_complete": cycle(0, 1)})[0]


def test_what_a_statistical_file_states_is_used(tmp_path):
    frame = pd.DataFrame({"site": cycle(1, 2, 3), "arm": cycle(1, 2), "y": cycle(1, 2, 2)})
    frame["x"] = [98, *BASE["x"][1:]]
    labels = {
        "site": {1: "Bern", 2: "Genf", 3: "Chur"},
        "arm": {1: "placebo", 2: "drug", 3: "both"},
        "x": {98: "Refused"},
        "y": {1: "Yes", 2: "No"},
    }
    path = tmp_path / "trial.sav"
    pyreadstat.write_sav(frame, path, column_labels={"x": "Weight"}, variable_value_labels=labels)
    study = draft_study([path], "y", site_column="site").study
    arm, x = study.features
    assert (x.label, x.codes, study.target.positive) == ("Weight", ("98",), ("1",))
    assert [arm.shown_level(level) for level in arm.levels] == ["placebo", "drug", "both"]
    in_words = Study(
        target={"name": "y", "type": "binary", "positive": "yes", "negative": "no"},
        features=[{"name": "arm", "type": "category", "levels": ["drug", "placebo"]}],
    )
    bern = gather(read_sites(path, in_words, "site").rows["Bern"])
    assert bern.values[:2, 0].tolist() == [1, 0] and bern.target.all()
