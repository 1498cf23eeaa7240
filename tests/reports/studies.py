"""Small studies run for real, large results made up, and ways to read a report back."""

import csv
import json
from html.parser import HTMLParser

import numpy as np

from fedmtl.reports.simulation import write_simulation_report
from fedmtl.reports.site import SiteResult, write_site_report
from fedmtl.reports.study import write_study_report
from fedmtl.simulation.comparison import compare_by_folds
from fedmtl.simulation.local import run_study
from fedmtl.simulation.scores import Gain
from fedmtl_client.model.building import site_model
from fedmtl_client.privacy.disclosure import what_leaves, what_stays
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.rows import Batch
from fedmtl_client.transport.sent import Sent
from fedmtl_common.findings import Factored, Findings
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Scale
from fedmtl_server.results import Attendance, StudyResult, Traffic

SCRIPT = "<script>alert(1)</script>"
HOSTILE = (
    SCRIPT,
    "=1+1",
    '"><img src=x onerror=alert(1)>',
    "مستشفى 12 الأمل",
    "W" * 300,
    "\u202eab",
)
REPORTS = ("site", "study", "simulation")


EVENT = {"name": "died", "type": "binary", "positive": ["yes"], "negative": ["no"]}
TIMED = {"name": "days", "type": "survival", "event": EVENT}
COUNTED = {"name": "falls", "type": "count", "exposure": "years"}
KNOTS = [40, 50, 56, 60, 64, 70, 80]


def make_study(method="fusion", binary=False, hostile=False, target=None, shaped=False, **options):
    """Its encoding's order is age, arm, lab, whatever the names.

    If `shaped`, age has a curve and interacts with arm, and lab enters as its logarithm.
    """
    tail = HOSTILE if hostile else [""] * len(HOSTILE)
    classes = {"type": "binary", "positive": [f"ill{tail[0]}"], "negative": ["well"]}
    levels = [f"none{tail[2]}", f"{tail[3]}low", f"high{tail[4]}"]
    content = {
        "title": f"Trial{tail[0]}{tail[4]}",
        "target": {
            "name": f"outcome{tail[2]}",
            **(classes if binary else {"unit": f"kg{tail[0]}"}),
        },
        "features": [
            {"name": f"lab{tail[4]}"},
            {"name": "=age+1" if hostile else "age", "unit": f"years{tail[0]}"},
            {"name": f"arm{tail[0]}", "type": "category", "levels": levels, "reference": levels[1]},
        ],
        "method": {"name": method, **options},
    }
    if shaped:
        lab, age, arm = content["features"]
        lab["log"], age["curve"], age["knots"] = True, True, KNOTS
        content["interactions"] = [{"between": [arm["name"], age["name"]]}]
    return Study.parse(content | ({"target": target} if target else {}), "the test's study")


def make_rows(random, rows, kind="number", lab_mean=0.3):
    age, arm = random.normal(60, 10, rows), random.permutation(rows) % 3
    lab = random.normal(lab_mean, 0.05, rows)
    signal = random.normal(0, 0.5) + 0.08 * (age - 60) + 0.7 * (arm == 2) - 8 * (lab - 0.3)
    lab[::5] = np.nan
    values = np.column_stack([age, arm, lab])
    if kind in ("number", "binary"):
        target = signal > random.logistic(size=rows) if kind == "binary" else random.normal(signal)
        return Batch(values, 1.0 * target)
    span = random.uniform(0.5, 2, rows)
    if kind == "count":
        return Batch(values, 1.0 * random.poisson(span * np.exp(signal)), extra=span[:, None])
    time = random.exponential(np.exp(-signal))
    return Batch(values, 1.0 * (time < span), extra=365 * np.minimum(time, span)[:, None])


def make_run(study, names=("a", "b", "c", "d"), sizes=(200, 120, 90, 70), seed=0, **policy):
    random = np.random.default_rng(seed)
    rows = {
        name: [make_rows(random, size, study.target.type, 0.25 + 0.03 * place)]
        for place, (name, size) in enumerate(zip(names, sizes, strict=True))
    }
    return run_study(study, rows, Policy(**policy))


def site_result(run, name):
    site, fit, assessment = run.sites[name], run.fits[name], run.assess(name)
    return SiteResult(
        site_model(site.study, fit, site.rows, site=name),
        fit,
        assessment,
        Gain.of(fit, assessment) if assessment else None,
        (f"A note on {name}.",),
        tuple(what_leaves(site)),
        tuple(what_stays(site)),
        (Sent("Hello", 1, 48), Sent("Summary", 1, 1_300)),
        site.rows,
        site.part.own_moments,
    )


def write_reports(run, folder, site):
    write_site_report(site_result(run, site), folder / "site")
    write_study_report(run.result, folder / "study")
    model = run.model("site")
    write_simulation_report(run.result, compare_by_folds(run), model, folder / "simulation")


def made_up_result(sites, terms, kinds=3, labelled=False, seed=0):
    """Sites of several kinds in shuffled order, which borrow mostly from their own kind."""
    random = np.random.default_rng(seed)
    features = [{"name": f"x{index:03}"} for index in range(terms)]
    study = Study.parse({"target": {"name": "y"}, "features": features}, "the test's study")
    names = tuple(f"site {index:04}" for index in range(sites))
    kind = random.permutation(sites) % kinds
    coefficients = random.normal(random.normal(size=(kinds, terms + 1))[kind], 0.2)
    left = (np.eye(kinds)[kind] + 0.1) * random.lognormal(0, 0.2, (sites, kinds))
    right = np.eye(kinds)[:, kind] * random.lognormal(0, 0.7, sites)
    left /= 2 * (left @ right.sum(axis=1))[:, None]
    findings = Findings(
        description="Made up.",
        link="identity",
        sites=names,
        scale=Scale(np.zeros(2 * terms + 1), np.repeat([1.0, 0], [terms + 1, terms])),
        coefficients=coefficients,
        errors=np.full(coefficients.shape, 0.1),
        shared=coefficients.mean(axis=0),
        shared_errors=np.full(terms + 1, 0.05),
        variation=coefficients.std(axis=0),
        groups=kind * labelled,
        affinity=Factored(np.full(sites, 0.5), left, right),
        affinity_kind="mixing weights",
    )
    attendance = tuple(Attendance(name, "shared", 50, Traffic(2_000, 900)) for name in names)
    return StudyResult(study, findings, attendance, ()), kind


class Page(HTMLParser):
    """A report's elements, and the text of its body."""

    def __init__(self, folder):
        super().__init__()
        self.elements, self._parts = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag == "body":
            self._parts.clear()
        if tag in ("td", "th", "small", "text"):
            self._parts.append(" ")

    def handle_data(self, data):
        self._parts.append(data)


def read_table(folder, name):
    with (folder / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_results(folder):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads((folder / "results.json").read_bytes(), parse_constant=refuse)
