"""Who borrowed from, or resembles, whom: the heat map, ordered so that groups show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl.reports.page import Table, column
from fedmtl.reports.raster import colour, picture, shrink
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.findings import Findings

MOST_PARTNERS = 50
"""Of each site, in the table; all pairs would be a million rows at a thousand sites."""

# The share that the latest site has in the chain's position. Below 1, the chain uses up a
# cluster before it leaves, where following the last site alone would strand a few.
_PULL = 0.3
# A smaller value would be written as 0.
_LEAST_NAMED = 5e-4


@dataclass(frozen=True)
class Affinity:
    findings: Findings

    @property
    def mixing(self) -> bool:
        return self.findings.affinity_kind == "mixing weights"

    @cached_property
    def order(self) -> list[int]:
        """Group by group, and within each so that neighbours lean on the same sites."""
        profiles, groups = np.nan_to_num(self._others), self.findings.groups
        if self.mixing:
            # How much a site lends and borrows in all reflects its size, not its kind.
            profiles /= np.abs(profiles).sum(axis=1, keepdims=True) + 1e-300
            profiles /= np.abs(profiles).mean(axis=0) + 1e-300
        np.fill_diagonal(profiles, profiles.max(axis=1))
        members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        return [int(sites[place]) for sites in members for place in _chain(profiles[sites])]

    @property
    def group_sizes(self) -> list[tuple[int, int]]:
        """Each group's number, from 1, and its count of sites."""
        groups, sizes = np.unique(self.findings.groups, return_counts=True)
        return list(zip((groups + 1).tolist(), sizes.tolist(), strict=True))

    @property
    def group_starts(self) -> list[int]:
        """The places in `order` at which one group gives way to the next."""
        starts: list[int] = np.cumsum([size for _, size in self.group_sizes[:-1]]).tolist()
        return starts

    @cached_property
    def limit(self) -> float:
        """The value that gets the deepest colour. A few larger ones may share it."""
        if not self.mixing:
            return 1
        return float(np.nanquantile(np.abs(self._shrunk), 0.99, method="higher")) or 1

    @property
    def signed(self) -> bool:
        return not self.mixing or bool(np.nanmin(self._shrunk) < -0.02 * self.limit)

    @property
    def cells(self) -> list[list[tuple[float, str, bool]]]:
        """Row by row: each cell's value, its colour, and whether that is dark."""
        values = self.findings.affinity[np.ix_(self.order, self.order)]
        return [
            [(value, colour(s), abs(s) > 0.7) for value, s in zip(row, strengths, strict=True)]
            for row, strengths in zip(values, self._shrunk / self.limit, strict=True)
        ]

    @property
    def picture(self) -> str:
        return picture(self._shrunk / self.limit)

    @property
    def ramp(self) -> list[str]:
        return [colour(strength) for strength in np.linspace(-1 if self.signed else 0, 1, 5)]

    def partners(self, site: int, most: int) -> list[tuple[str, float]]:
        """The other sites with the largest positive values in this one's row."""
        row = self._others[site]
        strongest = np.argsort(-row)[:most]
        return [
            (self.findings.sites[j], float(row[j])) for j in strongest if row[j] >= _LEAST_NAMED
        ]

    def table(self) -> Table:
        sizes = np.nan_to_num(np.abs(self._others), nan=np.inf)
        others: Indices = np.argsort(-sizes, axis=1)[:, : MOST_PARTNERS + 1]
        names = column(self.findings.sites)
        return {
            "site": np.repeat(names, others.shape[1]),
            "other": names[others.ravel()],
            "value": np.take_along_axis(self.findings.affinity, others, axis=1).ravel(),
        }

    @cached_property
    def _others(self) -> Array:
        """The matrix without its diagonal, which would otherwise take all the colour."""
        others = self.findings.affinity.copy()
        np.fill_diagonal(others, np.nan)
        return others

    @cached_property
    def _shrunk(self) -> Array:
        return shrink(self._others[np.ix_(self.order, self.order)])


def _chain(points: Array) -> list[int]:
    """From the outermost point, step each time to the unvisited one nearest the last few."""
    points = points - points.mean(axis=0)
    products = points @ points.T
    lengths = products.diagonal().copy()
    chain = [int(lengths.argmax())]
    recent = products[chain[0]]
    for _ in range(len(points) - 1):
        lengths[chain[-1]] = np.inf
        chain.append(int((lengths - 2 * recent).argmin()))
        recent = (1 - _PULL) * recent + _PULL * products[chain[-1]]
    return chain
