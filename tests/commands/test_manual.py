"""The manual's commands and Python examples, run as a reader would run them."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

from fedmtl.demo.clinics import write_tables
from fedmtl.demo.run import free_port

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    pattern = rf"^(<!-- not run -->\n)?```{language}\n(.*?)^```"
    found = re.findall(pattern, (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return "\n".join(code for skipped, code in found if not skipped)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | {"PATH": path}, start_new_session=True, **options
    ) as process:
        try:
            output, _ = process.communicate(timeout=150)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, output
    assert "Traceback" not in output
    return output


def follow(page, folder):
    commands = blocks(page, "sh").replace(":7443", f":{free_port()}")
    output = run(["bash", "-e", "-c", commands], folder)
    return output + run([sys.executable, "-c", blocks(page, "python")], folder)


def test_the_readme(tmp_path):
    write_tables(tmp_path / "demo-output/tables")
    assert "Error" not in follow("README.md", tmp_path)
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 501
    assert (tmp_path / "study/results/report.html").exists()


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    output = follow("docs/tutorial.md", tmp_path)
    assert output.count("Error:") == output.count("not fit yet") == 1
    for folder in ("ashford", "denby", "glenside", "islay", "harbour", "trial", "study/results"):
        assert (tmp_path / folder / "report.html").exists()
    assert (tmp_path / "mismatches.txt").exists()


def test_the_survival_study(tmp_path):
    run([sys.executable, "-c", blocks("docs/survival.md", "python")], tmp_path)
    assert "concordance" in run(["bash", "-e", "-c", blocks("docs/survival.md", "sh")], tmp_path)
    assert (tmp_path / "risks.csv").read_text().startswith("patient,prediction,risk_365,risk_730\n")
    rows = pd.read_csv(tmp_path / "patients.csv").assign(
        treated=lambda t: 1.0 * (t.arm != "control")
    )
    pooled = PHReg(
        rows.days, rows[["age", "treated"]], rows.relapsed == "yes", strata=rows.hospital
    )
    effects = pd.read_csv(tmp_path / "trial/shared_effects.csv", index_col="term")["effect"]
    assert effects["arm = treated"] == pytest.approx(np.exp(pooled.fit().params[1]), rel=0.03)


@pytest.mark.parametrize(
    ("page", "word"),
    [("docs/python.md", "prediction"), ("docs/mocha.md", "hinge"), ("docs/fuse.md", "one centre")],
)
def test_a_pages_python(page, word, tmp_path):
    assert word in run([sys.executable, "-c", blocks(page, "python")], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
