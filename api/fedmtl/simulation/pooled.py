"""Every site's rows as one table, for the one model that a study is compared with."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fedmtl.evaluation.strata import within_sites
from fedmtl_client.tables.passes import shared
from fedmtl_client.tables.rows import Batch, Rows, gather
from fedmtl_client.tables.spool import batch_rows
from fedmtl_common.study.study import Study


def pooled(study: Study, sites: Iterable[Rows]) -> Rows:
    """In the sites' order. Where each site is a stratum, it stays one."""
    enough, batches, sizes = batch_rows(len(study.encoding.terms)) / 2, [], []
    waiting: list[Batch] = []
    held = 0
    for rows in sites:
        sizes.append(0)
        # Small sites share a batch, or each would cost a call on every pass.
        for batch in rows:
            if held >= enough:
                batches.append(gather(waiting))
                waiting, held = [], 0
            waiting.append(batch)
            held, sizes[-1] = held + len(batch), sizes[-1] + len(batch)
    batches.append(gather(waiting))
    if study.family.has_shared_level:
        return shared(batches)
    times = np.concatenate([batch.extra for batch in batches if batch.extra is not None])
    extra = within_sites(study.family, times, np.repeat(np.arange(len(sizes)), sizes))
    assert extra is not None
    parts = np.split(extra, np.cumsum([len(batch) for batch in batches[:-1]], dtype=int))
    return shared([replace(batch, extra=part) for batch, part in zip(batches, parts, strict=True)])
