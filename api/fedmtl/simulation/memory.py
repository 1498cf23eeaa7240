"""Whether one machine can hold all the sites of a study."""

from collections.abc import Mapping

import numpy as np

from fedmtl_client.tables.rows import Rows
from fedmtl_common.memory import PLAINLY_FITS, require_memory
from fedmtl_common.study.study import Study
from fedmtl_common.wording import count

# Bytes that a site keeps, as measured: whatever its size, for each of the study's terms, and for
# each pair of its own terms.
_SITE, _TERM, _PAIR = 20_000, 600, 48


def require_room(study: Study, rows: Mapping[str, Rows]) -> None:
    encoding = study.encoding
    size = len(encoding.terms) - len(encoding.features)
    needed = len(rows) * (_SITE + _TERM * size)
    if len(rows) * _PAIR * size**2 > PLAINLY_FITS:
        # Counting costs a pass over the rows, and matters where each site has few of the levels.
        for table in rows.values():
            present = [encoding.present(batch.values) for batch in table]
            needed += _PAIR * len(np.unique(np.concatenate([[0], *present]))) ** 2
    require_memory(
        needed,
        f"running {count(len(rows), 'site')} with {count(size, 'term')} on one machine",
        "Use fewer sites, leave out features or merge levels"
        + ", or do without --flexible" * study.flexible
        + ".",
    )
