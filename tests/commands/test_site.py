"""`check`, and the commands that run on one table."""

import csv
import io
import json
import re

import numpy as np
import pytest

import fedmtl
from tests.processes import column
from tests.studies import SITES, small_batch, small_rows, small_study, write_table

DRAFTED = ("--site-column", "site", "--target", "y")


def simulated(cli, folder, *flags, rows=60, binary=False):
    table = write_table(folder / "all.csv", small_rows(rows, binary=binary))
    cli("simulate", table, *DRAFTED, "--out", folder / "out", *flags)
    return table, folder / "out"


def test_check_shows_exactly_what_join_sends(cli, deploy):
    rows = small_rows()
    rows["east"][0].values[0, 0] = 4_000
    deployment = deploy(small_study(), rows)
    policy = deployment.root / "policy.toml"
    policy.write_text('withhold = ["dose"]')
    arguments = (deployment.folder.invite("east"), deployment.table("east"), "--policy", policy)
    assert "throwaway secret" in cli("check", *arguments).err
    arguments += ("--out", deployment.out("east"))
    words, numbers = cli("check", *arguments).out, cli("check", *arguments, "--json").out
    cli("join", *arguments, "--offline")
    sent = json.loads((deployment.out("east") / "sent.jsonl").read_text())
    assert json.loads(numbers) == sent["content"]
    for phrase in (
        f"{sent['bytes']:,} bytes",
        "59 rows",
        "1 row with a rare or extreme value of age",
        "values of dose",
    ):
        assert phrase in words


def test_check_gives_mochas_cap_and_its_reason_for_sharing_nothing(cli, deploy):
    deployment = deploy(small_study("mocha", binary=True), small_rows(binary=True))
    policy = deployment.root / "policy.toml"
    arguments = (
        "check",
        deployment.folder.invite("east"),
        deployment.table("east"),
        "--policy",
        policy,
    )
    policy.write_text("max_rounds = 250")
    assert "at most 250 updates" in cli(*arguments).out
    policy.write_text("min_rows = 100")
    assert re.search("will share nothing, because .*100", cli(*arguments).err)


def test_resend_never_takes_over_another_sites_folder(cli, deploy):
    deployment = deploy(small_study(), small_rows())
    out = deployment.out("east")
    cli(*deployment.join_arguments("east", "--offline"))
    upload = (out / "state/upload.pb").read_bytes()
    error = cli(*deployment.join_arguments("west", "--offline", "--resend", out=out), code=1).err
    assert "another site or study" in error
    assert (out / "state/upload.pb").read_bytes() == upload


def test_a_bad_value_stays_at_the_site(cli, deploy):
    deployment = deploy(small_study(), small_rows())
    table, note = deployment.table("east"), deployment.root / "note.txt"
    table.write_text(table.read_text() + "east,Mr Secret,1,a,0\n")
    error = cli("check", deployment.folder.invite("east"), table, "--note", note, code=1).err
    assert all(part in error for part in ("east.csv", "62", "age", "Mr Secret"))
    assert "age" in note.read_text()
    assert "Secret" not in note.read_text()
    unwritable = cli(
        "check", deployment.folder.invite("east"), table, "--note", table / "x", code=1
    )
    assert note.read_text() in unwritable.err
    assert "Mr Secret" in cli(*deployment.join_arguments("east"), code=1).err
    assert not deployment.out("east").exists()


def test_check_writes_no_note_for_a_mistake_that_is_the_sites_own(cli, deploy):
    deployment = deploy(small_study(), small_rows())
    aliases, note = deployment.root / "aliases.toml", deployment.root / "note.txt"
    aliases.write_text("[missing]\nagee = 0")
    start = ("check", deployment.folder.invite("east"), "--note", note)
    for rest in ([deployment.root], [deployment.table("east"), "--aliases", aliases]):
        assert "lead" not in cli(*start, *rest, code=1).err.replace(str(deployment.root), "")
    assert not note.exists()


def test_each_mistake_in_a_call_of_join_is_explained(deploy):
    deployment = deploy(small_study(), small_rows())
    table, settings = deployment.table("east"), deployment.root / "settings.toml"
    invite, out = deployment.folder.invite("east"), deployment.out("east")
    settings.write_text('absent = "y"')
    for mistake, cause in (
        ({"aliases": str(settings)}, "'y' as absent"),
        ({"policy": settings}, "absent: no such setting"),
        ({"policy": {"min_count": 3}}, "policy must be a fedmtl.Policy"),
        ({"invite": {"y": [1]}, "data": invite}, "invite must be a path"),
        ({"invite": table, "data": invite}, "is not an invite"),
        ({"invite": out / "lost.invite"}, "No such file"),
        ({"data": 3}, "data frame"),
        ({"out": table}, "east.csv is a file"),
        ({"wait": "long"}, "number of seconds"),
    ):
        with pytest.raises(fedmtl.FedmtlError, match=cause):
            fedmtl.join(**{"invite": invite, "data": table, "out": out, "wait": 0} | mistake)


def test_simulate_replaces_only_a_simulation(cli, deploy, tmp_path):
    table, out = simulated(cli, tmp_path)
    cli("simulate", table, *DRAFTED, "--out", out)
    results = deploy(small_study(), small_rows()).folder.results
    assert "another --out" in cli("simulate", table, *DRAFTED, "--out", results, code=1).err
    for content in ('{"report": "site"}', '{"report": "study"}', "not ours"):
        (out / "results.json").write_text(content)
        assert "another --out" in cli("simulate", table, *DRAFTED, "--out", out, code=1).err
        assert (out / "results.json").read_text() == content


def test_simulate_refuses_a_target_that_never_varies(cli, deploy, tmp_path):
    rows = small_rows(binary=True)
    study = deploy(small_study(binary=True), rows).folder.path
    table = write_table(tmp_path / "ill.csv", {s: [b[b.target == 1]] for s, (b,) in rows.items()})
    flags = ("--site-column", "site", "--study", study, "--out", tmp_path / "out")
    assert "'y' never varies" in cli("simulate", table, *flags, code=1).err


@pytest.mark.parametrize("tested", [False, True])
def test_simulate_names_the_sites_that_it_cannot_score(cli, tmp_path, tested):
    rows = small_rows() | {"five": [small_batch(8)[:5]]}
    table = write_table(tmp_path / "all.csv", rows | {"four": [small_batch(9)[:4]]})
    flags = ("--test", write_table(tmp_path / "test.csv", rows)) if tested else ()
    printed = cli("simulate", table, *DRAFTED, "--out", tmp_path / "out", *flags).out
    for text in (printed, (tmp_path / "out/report.html").read_text("utf-8")):
        assert "leave out 1 site with a model but no rows to hold out: four." in text
    results = json.loads((tmp_path / "out/results.json").read_bytes())
    assert set(results["tables"]["held_out_scores"]["site"]) == set(rows)
    assert "four" in fedmtl.load_model(tmp_path / "out").sites


def test_simulate_takes_the_person_from_the_policy(cli, tmp_path):
    header, *lines = write_table(tmp_path / "all.csv", small_rows()).read_text().splitlines()
    table, policy = tmp_path / "people.csv", tmp_path / "policy.toml"
    table.write_text("\n".join([f"who,{header}", *(f"{n // 2},{x}" for n, x in enumerate(lines))]))
    policy.write_text('person = "who"')
    cli("simulate", table, *DRAFTED, "--policy", policy, "--out", tmp_path / "out")
    features = fedmtl.load_model(tmp_path / "out").study.features
    assert {feature.name for feature in features} == {"age", "dose", "ward"}


def test_the_model_file_can_be_applied_by_hand(cli, tmp_path):
    table, out = simulated(cli, tmp_path)
    table.write_text("ward,site,dose,age\nb,north,?,41\nunheard of,north,2,41\nb,newcomer,1,41\n")
    model = json.loads((out / "model.json").read_text())
    own, shared = (
        {entry["term"]: entry for entry in equation["coefficients"]}
        for equation in (model["sites"]["north"], model["equation"])
    )

    def by_hand(entries, values):
        return sum(e["coefficient"] * values.get(term, e["average"]) for term, e in entries.items())

    ward_b = {"age": 41, "ward = b": 1, "ward = c": 0}
    expected = [
        by_hand(own, ward_b),
        by_hand(own, {"age": 41, "dose": 2}),
        by_hand(shared, ward_b | {"dose": 1}),
    ]
    printed = cli("predict", out, table)
    np.testing.assert_allclose(column(printed.out), expected, rtol=1e-12)
    assert "newcomer" in printed.err
    assert "ward" in printed.err


def test_prediction_intervals_cover_new_rows(cli, tmp_path):
    rows = small_rows(2_000)
    train = write_table(tmp_path / "train.csv", {s: [batch[:40]] for s, (batch,) in rows.items()})
    test = write_table(tmp_path / "test.csv", {s: [batch[40:]] for s, (batch,) in rows.items()})
    printed = cli("simulate", train, *DRAFTED, "--out", tmp_path, "--test", test).out
    result, truth = cli("predict", tmp_path, test, "--intervals").out, column(test.read_text(), "y")
    assert 0.92 < np.mean((column(result, "low") < truth) & (truth < column(result, "high"))) < 0.98
    overall = next(line for line in printed.splitlines() if line.startswith("all sites"))
    assert float(overall.split()[-1]) == pytest.approx(
        np.mean((column(result) - truth) ** 2), rel=1e-3
    )


def test_a_level_that_only_the_test_rows_have_is_scored_as_average(cli, tmp_path):
    test = tmp_path / "test.csv"
    test.write_text("site,age,dose,ward,y\neast,50,2,unheard of,1\n")
    _, out = simulated(cli, tmp_path, "--test", test)
    (scored,) = column((out / "held_out_scores.csv").read_text(), "fedmtl")
    assert scored == pytest.approx((column(cli("predict", out, test).out)[0] - 1) ** 2)


def test_two_classes_give_a_probability_and_a_label(cli, tmp_path):
    table, out = simulated(cli, tmp_path, binary=True)
    rows = list(csv.DictReader(io.StringIO(cli("predict", out, table, "--intervals").out)))
    assert len(rows) == 60 * len(SITES)
    for row in rows:
        assert 0 < float(row["low"]) < float(row["prediction"]) < float(row["high"]) < 1
        assert row["label"] == str(int(float(row["prediction"]) > 0.5))


def test_hinge_on_ones_own_table_is_exact_unless_the_policy_says_no(cli, tmp_path):
    hinge = ("--method", "mocha", "--option", "loss=hinge", "lam=0.001")
    table, out = simulated(cli, tmp_path, *hinge, binary=True)
    exact = column(cli("predict", out, table).out)
    assert exact.min() < 0
    assert "no intervals" in cli("predict", out, table, "--intervals", code=1).err
    (tmp_path / "policy.toml").write_text("allow_hinge = false")
    simulated(cli, tmp_path, *hinge, "--policy", tmp_path / "policy.toml", binary=True)
    summarised = column(cli("predict", out, table).out)
    assert not np.allclose(summarised, exact, atol=1e-3)
    assert np.mean(np.sign(summarised) == np.sign(exact)) > 0.8


def test_a_graph_is_read_by_site_name(cli, tmp_path):
    edges = tmp_path / "edges.csv"
    edges.write_text("from,to\nEAST,north\n")
    flags = ("--method", "fusion-paper", "--option", f"graph={edges}", "lam=1e9")
    table, out = simulated(cli, tmp_path, *flags)
    sites = json.loads((out / "model.json").read_text())["sites"]
    age = {site: equation["coefficients"][1]["coefficient"] for site, equation in sites.items()}
    assert age["east"] == pytest.approx(age["north"], rel=1e-6)
    assert age["south"] != pytest.approx(age["west"], rel=1e-2)
    edges.write_text("from,to\neast,nroth\n")
    assert "names nroth" in cli("simulate", table, *DRAFTED, "--out", out, *flags, code=1).err


def test_school_meets_its_mark(cli, datasets, tmp_path):
    drafted = ("--site-column", "site", "--target", "target")
    cli("simulate", datasets / "school/train.csv", *drafted, "--out", tmp_path)
    test = datasets / "school/test.csv"
    truth = column(test.read_text(), "target")
    assert np.mean((column(cli("predict", tmp_path, test).out) - truth) ** 2) / truth.var() <= 0.640


def test_a_missing_or_damaged_file_gets_one_message(cli, tmp_path):
    assert "no model" in cli("predict", tmp_path, "x.csv", code=1).err
    (tmp_path / "model.json").write_text("{")
    assert "or it is damaged" in cli("predict", tmp_path, "x.csv", code=1).err
    assert "No such file" in cli("check", tmp_path / "a.invite", "x.csv", code=1).err
