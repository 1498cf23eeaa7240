"""A site's part in the first two totals, which find the columns' units and the terms in use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fedmtl_client.privacy.noise import JITTER_ROWS, Noise
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.privacy.screening import Screened, headcount
from fedmtl_client.tables.rows import Batch, row_count
from fedmtl_common.algebra import weighted_gram
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.errors import FedmtlError
from fedmtl_common.families.base import weigh
from fedmtl_common.methods.sealed.messages import FURTHER, MASS, TARGET, Groundwork
from fedmtl_common.methods.sealed.words import POWERS, VALUE_BITS, Sums
from fedmtl_common.study.study import Study

# A row this many units out would show through noise of one unit. For a normal column it is 8.7 SD.
_FAR_UNITS = 5.0
# The standard deviation of the logarithm of a row's secret weight in the first total.
_WEIGHT_SPREAD = 0.5


@dataclass(frozen=True)
class Survey:
    study: Study
    policy: Policy
    rows: Screened

    @cached_property
    def people(self) -> int:
        return headcount(self.rows)

    @cached_property
    def each(self) -> float:
        """How many rows count as one person."""
        return row_count(self.rows) / max(self.people, 1)

    def moments(self, noise: Noise) -> list[int]:
        """Σ w·x^k of each column for k up to 4, in wide fixed point, and then the headcount.

        Each column's few outermost values are drawn in to the next, and the weights are secret.
        """
        low, high = self._ends(round(self.policy.fewest_holders * self.each) or 1)
        sums, spread = np.zeros((POWERS, len(low))), _WEIGHT_SPREAD * min(noise.strength, 2)
        for batch in self.rows:
            values = np.clip(self._columns(batch), low, high) - low
            power = ~np.isnan(values) * noise.random.lognormal(0, spread, (len(batch), 1))
            values[np.isnan(values)] = 0
            for total in sums:
                total += power.sum(axis=0)
                power *= values
        origins = np.nan_to_num(low).tolist()
        parts = (_about_zero(own, at, noise) for own, at in zip(sums.T, origins, strict=True))
        return [*(value for part in parts for value in part), self.people]

    def gram(self, groundwork: Groundwork, noise: Noise) -> Sums:
        """With this site's share of noise that comes to one row in the total."""
        rows, size = self.within_reach(groundwork), noise.strength * self.each
        share = size / math.sqrt(groundwork.sites)
        gram = self.exact_gram(rows, groundwork)
        moments = self._sums(rows, groundwork)
        return {
            "rows": moments[0, :1],
            "gram": gram + share * noise.random.standard_normal(gram.shape),
            "target": self._jittered(moments, groundwork, noise)[:, -1],
            "policy": np.array([share**2, self.policy.fewest_holders * self.each]),
        }

    def baseline(self, rows: Screened, groundwork: Groundwork, noise: Noise) -> Sums:
        """For the table of the fitted rows' characteristics."""
        moments, left_out = self._sums(rows, groundwork), rows.left_out.total()
        jitter = self._jitter(groundwork, noise) * noise.random.standard_normal(1)
        return {
            "rows": moments[0, :1],
            "moments": self._jittered(moments, groundwork, noise),
            "left_out": left_out + jitter,
        }

    def within_reach(self, groundwork: Groundwork) -> Screened:
        """Less the rows that lie far from the whole study's."""
        units, far = groundwork.units, []
        assert units is not None
        if self.policy.fewest_holders == 1:
            return self.rows
        reach = np.where(units.spread > 0, _FAR_UNITS * units.spread, np.inf)
        # Curves and flexible pairs are bounded, and no reason to lose a row.
        reach[:TARGET][self.study.encoding.block >= 0] = np.inf
        for batch in self.rows:
            far.append((np.abs(self._columns(batch) - units.centre) > reach).any(axis=1))
        return self.rows.without(_positions(far), "a value far from the rest of the study's")

    def without_rare(self, rows: Screened, groundwork: Groundwork) -> Screened:
        """Less the rows that have a level, a code or a missing value that is rare overall."""
        encoding, scale, rare = self.study.encoding, groundwork.scale, []
        assert scale is not None and groundwork.gram is not None
        holders = np.zeros(len(encoding.terms))
        holders[scale.used] = groundwork.gram.diagonal()
        enough = (scale.spread > 0) & (holders >= self.policy.fewest_holders - 1.5)
        terms = np.flatnonzero(encoding.indicator & ~enough & (encoding.block < 0))
        for batch in rows:
            apart = np.abs(encoding.expand(batch.values, terms) - scale.centre[terms])
            rare.append((apart > 0.5).any(axis=1))
        return rows.without(_positions(rare), "a level or missing value that is rare overall")

    def exact_gram(self, rows: Screened, groundwork: Groundwork) -> Array:
        assert groundwork.units is not None
        rough, typical = groundwork.rough, groundwork.units.centre[MASS]
        gram = np.zeros((len(rough.used),) * 2)
        for batch in rows:
            design = self.study.encoding.design(batch.values, rough)
            gram += weighted_gram(design, self._masses(batch) / typical)
        return gram

    def _sums(self, rows: Screened, groundwork: Groundwork) -> Array:
        """(2, terms in use + 1) Σ z and Σ z² of the terms and the target, in the rough units."""
        units, rough = groundwork.units, groundwork.rough
        assert units is not None
        sums = np.zeros((2, len(rough.used) + 1))
        for batch in rows:
            target = (batch.target - units.centre[TARGET]) / units.spread[TARGET]
            design = np.column_stack([self.study.encoding.design(batch.values, rough), target])
            sums += design.sum(axis=0), (design**2).sum(axis=0)
        return sums

    def _jittered(self, sums: Array, groundwork: Groundwork, noise: Noise) -> Array:
        return sums + self._jitter(groundwork, noise) * noise.random.standard_normal(sums.shape)

    def _jitter(self, groundwork: Groundwork, noise: Noise) -> float:
        return JITTER_ROWS * noise.strength * self.each / math.sqrt(groundwork.sites)

    def _masses(self, batch: Batch) -> Array:
        return weigh(batch, self.study.family.sizes(batch))

    def _columns(self, batch: Batch) -> Array:
        encoding, weights = self.study.encoding, weigh(batch, np.ones(len(batch)))
        terms = encoding.expand(batch.values, np.arange(len(encoding.terms)))
        return np.column_stack([terms, batch.target, weights, self._masses(batch)])

    def _ends(self, depth: int) -> tuple[Array, Array]:
        """Each column's lowest and highest value that `depth` rows reach; NaN if fewer have one."""
        lowest = np.full((depth, 2 * (len(self.study.encoding.terms) + len(FURTHER))), np.nan)
        for batch in self.rows:
            columns = self._columns(batch)
            both = np.vstack([lowest, np.hstack([columns, -columns])])
            lowest = np.partition(both, depth - 1, axis=0)[:depth]
        low, high = lowest[-1].reshape(2, -1) * [[1], [-1]]
        if np.nanmax(np.abs([low, high]), initial=0) >= 2.0**VALUE_BITS:
            raise FedmtlError("sealed fusion cannot add up values beyond 1e30; use larger units")
        return np.minimum(low, high), np.maximum(low, high)


def _positions(chosen: Sequence[ArrayLike]) -> Indices:
    return np.flatnonzero(np.concatenate([np.zeros(0, bool), *chosen]))


def _about_zero(sums: Array, origin: float, noise: Noise) -> list[int]:
    """From Σ w·(x − origin)^k to Σ w·x^k, exactly, so that a large origin costs no digits."""
    whole = [int(math.ldexp(total, VALUE_BITS * (k + 1))) for k, total in enumerate(sums.tolist())]
    if noise.strength:
        # Below a float's last bit lie zeros, by which one site's part could be told from another's.
        whole = [n + int.from_bytes(noise.random.bytes(128)) % ((n >> 52) + 1) for n in whole]
    shift = int(math.ldexp(origin, VALUE_BITS))
    return [
        sum(math.comb(power, k) * whole[k] * shift ** (power - k) for k in range(power + 1))
        for power in range(POWERS)
    ]
