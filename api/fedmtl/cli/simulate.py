"""`fedmtl simulate`"""

import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from fedmtl.cli.drafting import DRAFTING_FLAGS, draft_from_flags
from fedmtl.graphs import study_graph
from fedmtl.reports.page import holds_other_results
from fedmtl.reports.simulation import write_simulation_report
from fedmtl.simulation.comparison import compare_by_folds, compare_on_test, to_validate
from fedmtl.simulation.flexible import flexible_gain
from fedmtl.simulation.local import run_study
from fedmtl.simulation.verdict import Verdict
from fedmtl_client.decoding.aliases import Aliases
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.tables.training import Sites, read_sites
from fedmtl_common.errors import FedmtlError
from fedmtl_common.files import require_folder
from fedmtl_common.study.study import Study
from fedmtl_common.wording import count
from fedmtl_server.storage.folder import StudyFolder

log = logging.getLogger("fedmtl")


def run(arguments: Namespace) -> None:
    out, policy = arguments.out, Policy.given(arguments.policy, "policy")
    aliases = Aliases.given(arguments.aliases, "aliases")
    _require_free(out)
    study = _study(arguments, policy, aliases)

    def read(path: Path, aliases: Aliases, *, training: bool) -> Sites:
        person = policy.person if training else None
        sites = read_sites(
            path, study, arguments.site_column, aliases=aliases, person=person, training=training
        )
        if training and not sites.target_varies:
            raise FedmtlError(
                f"the target {study.target.name!r} never varies in {path}, so there is nothing to "
                "predict; check the table, and how the target is coded"
            )
        for note in sites.notes:
            log.warning("%s", note)
        return sites

    sites = read(arguments.data, aliases, training=True)
    train, aliases = sites.rows, sites.aliases
    test = read(arguments.test, aliases, training=False).rows if arguments.test else None
    log.info("Running %s on %s.", study.method.name, count(len(train), "site"))
    graph = study_graph(study, arguments.study or Path(), train)
    assessed = set(to_validate(train) if test is None else ())
    finished = run_study(study, train, policy, graph, assessed=assessed, processes=True)
    model = finished.model(arguments.site_column, aliases)
    model.save(out)
    if test is None:
        comparison = compare_by_folds(finished)
    else:
        places = {site: (model, place) for place, site in enumerate(model.sites, start=1)}
        comparison = compare_on_test(train, test, places)
    comparison = replace(comparison, flexible_gain=flexible_gain(study, finished.fits, train))
    write_simulation_report(finished.result, comparison, model, out)
    for warning in finished.result.warnings:
        log.warning("%s", warning)
    verdict = Verdict(comparison, study)
    answer = " ".join([f"Is a study worth setting up? {verdict.answer}", *verdict.reasons])
    print(finished.result.findings.description, comparison.text(), answer, sep="\n\n")
    print(f"\nModel: {out / 'model.json'}\nReport: {out / 'report.html'}")


def _require_free(out: Path) -> None:
    """A simulation replaces an earlier one, and nothing else."""
    require_folder(out)
    path = out.resolve()
    parent = StudyFolder(path.parent)
    reserved = parent.study_file.exists() and path in (parent.results, parent.state)
    in_use = StudyFolder(path).state.exists() or (path / "sent.jsonl").exists()
    if reserved or in_use or holds_other_results(path, "simulation"):
        raise FedmtlError(
            f"{out} is for a real study's work, or holds other results; choose another --out folder"
        )


def _study(arguments: Namespace, policy: Policy, aliases: Aliases) -> Study:
    if arguments.study:
        if flags := [name for name in DRAFTING_FLAGS if getattr(arguments, name)]:
            raise FedmtlError(f"--{flags[0]} cannot go with --study; set it in study.toml")
        return StudyFolder(arguments.study).read_study()
    arguments.ignore += [policy.person] if policy.person else []
    data, site = arguments.data, arguments.site_column
    draft = draft_from_flags(arguments, [data], data.name, aliases, site_column=site, private=False)
    return draft.study
