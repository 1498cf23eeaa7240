"""The span of each number in the training rows, so that an extrapolation can be pointed out."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from fedmtl_client.tables.passes import each
from fedmtl_client.tables.rows import Batch
from fedmtl_common.arrays import Array
from fedmtl_common.terms.code import FIRST_CODE
from fedmtl_common.terms.encoding import Encoding
from fedmtl_common.terms.moments import Scale

Ranges = Mapping[str, tuple[float, float]]

# Other sites' rows, which a model also rests on, are known only by their mean and SD.
_USUAL_SDS = 3


def training_ranges(encoding: Encoding, scale: Scale, rows: Iterable[Batch] = ()) -> Ranges:
    """Each spans the rows and the scale, rounded outward so that it gives no row's value away."""
    lows, highs = np.full((2, len(encoding.features)), np.nan)
    for low, high in each(_ends, rows):
        lows, highs = np.fmin(lows, low), np.fmax(highs, high)
    lines = {encoding.terms[index].name: index for index in scale.used.tolist()}
    ranges = {}
    for feature, low, high in zip(encoding.features, lows, highs, strict=True):
        if (line := lines.get(feature.name)) is not None and not feature.log:
            centre, reach = scale.centre[line], _USUAL_SDS * scale.spread[line]
            low, high = np.fmin(low, centre - reach), np.fmax(high, centre + reach)
        if low < high and not feature.levels:
            places = 1 - math.floor(math.log10(high - low))
            low, high = math.floor(low * 10.0**places), math.ceil(high * 10.0**places)
            ranges[feature.name] = float(f"{low}e{-places}"), float(f"{high}e{-places}")
    return ranges


def _ends(batch: Batch) -> tuple[Array, Array]:
    values, codes = batch.values, batch.values >= FIRST_CODE
    on_line = np.where(codes, np.nan, values) if codes.any() else values
    return np.fmin.reduce(on_line, initial=np.nan), np.fmax.reduce(on_line, initial=np.nan)
