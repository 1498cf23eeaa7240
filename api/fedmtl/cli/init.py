"""`fedmtl init`"""

import logging
from argparse import Namespace

from fedmtl.cli.drafting import complete, draft_from_samples
from fedmtl_client.tables import draft_from_dictionary, is_dictionary
from fedmtl_common.errors import FedmtlError
from fedmtl_common.files import write_whole
from fedmtl_common.study_file import render_study
from fedmtl_server.folder import StudyFolder

log = logging.getLogger("fedmtl")


def run(arguments: Namespace) -> None:
    folder = StudyFolder(arguments.out)
    if folder.study_file.exists():
        raise FedmtlError(f"{folder.study_file} exists; edit it, or delete it to draft another")
    first, *others = arguments.samples
    if not others and is_dictionary(first, arguments.target):
        draft = draft_from_dictionary(
            first,
            arguments.target,
            ignore=arguments.ignore,
            positive=arguments.positive,
            weight=arguments.weight,
        )
    else:
        draft = draft_from_samples(arguments, arguments.samples)
    draft = complete(draft, arguments, arguments.title or folder.path.resolve().name)
    write_whole(folder.study_file, render_study(draft.study, draft.comments))
    print(folder.study_file)
    log.info("Read it over, then: fedmtl invite %s NAME... --address HOST:PORT", folder.path)
