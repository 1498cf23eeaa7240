"""Spots the sites whose numbers look to be in other units than the other sites'."""

from collections.abc import Iterable, Mapping

import numpy as np

from fedmtl_common.arrays import Array, Mask
from fedmtl_common.methods.base import Contribution
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Moments
from fedmtl_common.units import Units, measured_columns


def typical_units(study: Study, uploads: Iterable[Contribution]) -> Units | None:
    """What each site can hold its own table against; None if the method shows no moments."""
    moments = [shown for upload in uploads if (shown := upload.shown_moments)]
    return Units.typical(*measured_columns(study, moments)[1:]) if moments else None


def unit_warnings(study: Study, moments: Mapping[str, Moments]) -> list[str]:
    """One sentence for each site and column that is larger or smaller by a whole factor."""
    sites, rows = list(moments), np.array([[part.rows] for part in moments.values()])
    names, mean, variance = measured_columns(study, list(moments.values()))
    odd = Units.typical(mean, variance).stand_out(mean, variance, rows)
    warnings = []
    for column, site in np.argwhere(odd.T):
        m, v = mean[:, column], variance[:, column]
        warnings.append(
            f"{sites[site]} may record {names[column]} in other units: its mean is {m[site]:.4g} "
            f"and its SD {v[site] ** 0.5:.3g}, against {np.median(m[v > 0]):.4g} and "
            f"{np.median(v[v > 0]) ** 0.5:.3g} at the typical site."
        )
    return warnings


def in_other_units(mean: Array, variance: Array, rows: Array) -> Mask:
    """The sites that stand out in one column, given each site's moments of it."""
    return Units.typical(mean[:, None], variance[:, None]).stand_out(mean, variance, rows)
