"""Things in a valid table that a person should still hear about."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedmtl_client.tables.decoders import Decoder, LevelDecoder
from fedmtl_client.tables.faults import counted
from fedmtl_common.arrays import Array
from fedmtl_common.columns import Column

_SENTINELS = (0, -1, -7, -8, -9, -88, -99, -999, -9999, 88, 99, 888, 999, 9999, 99999)
_MOST_ROWS = 20_000
_FEWEST_DISTINCT = 5


def suspected_codes(values: Array) -> dict[int, float]:
    """The share of a number column that is each usual code for "not recorded", far from all else."""
    values = values[:: len(values) // _MOST_ROWS + 1]
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < _FEWEST_DISTINCT:
        return {}
    found = {}
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        code = distinct[end]
        if code not in _SENTINELS:
            continue
        others = np.repeat(distinct[rest], counts[rest])
        gap, spread = np.abs(others - code).min(), others.std()
        far = abs(others.mean() - code) > 3 * spread and gap > max(spread, 1)
        if far or (code < -1 and others[0] >= 0) or (code == -1 and others[0] > 1):
            found[int(code)] = int(counts[end]) / len(values)
    return found


def column_cautions(column: Column, sample: Array, missing_share: float) -> Iterator[str]:
    """About one feature or target, given some of its values."""
    name = column.name
    if missing_share > 0.5:
        yield f"{name!r} is missing in {missing_share:.0%} of the rows."
    if getattr(column, "type", None) != "number":
        return
    fix = 'declare it in the study (missing = ["CODE"]) or under [missing] in an aliases file'
    for code, share in suspected_codes(sample).items():
        yield (
            f"{name!r} is {code} in {share:.1%} of the rows, far from its other values. If that "
            f'means "not recorded", {fix.replace("CODE", str(code))}.'
        )


def unlisted_cautions(decoders: Sequence[Decoder]) -> Iterator[str]:
    for decoder in decoders:
        if isinstance(decoder, LevelDecoder) and decoder.unlisted:
            fate = f"read as {decoder.other!r}" if decoder.other else "predicted as average"
            yield (
                f"{decoder.column.name!r} has a level that the study does not list in "
                f"{counted(decoder.unlisted, 'row')}, {fate}."
            )
