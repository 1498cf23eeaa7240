"""Every site's summary on the common scale, expanded about points that follow a fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fedmtl_common.algebra import apply
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.methods.fusion import Summary
from fedmtl_common.mixed_model import Measured
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Scale
from fedmtl_common.threads import share_out, unlocked_property
from fedmtl_server.methods.fusion.expansions import Expansions
from fedmtl_server.methods.fusion.measurements import Measurements

Part = TypeVar("Part")
T = TypeVar("T")

# A stack has at most about this many cells, so that a large study has several for threads to share.
# But its sums are d × d, so it is not made smaller than that.
_STACK_CELLS = 400_000


@dataclass(frozen=True)
class Expanded:
    """A stack of sites, about the points that they have reached."""

    expansions: Expansions
    point: Array
    stratified: bool

    @unlocked_property
    def _whole(self) -> tuple[Measured, Array]:
        return self.expansions.at(self.point)

    @unlocked_property
    def measured(self) -> Measured:
        return self._without_level(self._whole[0])

    def skewed(self, variances: Array, *, unbiased: bool = False) -> Measured:
        """As `measured`, with the slope of Laplace's determinant under these variances D."""
        measured, whiten = self._whole
        if self.stratified or not (self.expansions.curved.any() and variances.any()):
            return self.measured
        spread = self.expansions.design * variances
        explained = measured.marginal(variances).root @ spread.mT
        uncertainty = spread @ self.expansions.design.mT - explained.mT @ explained
        skew = self.expansions.skew(self.point, uncertainty)
        if unbiased:
            # A score is weighted by W = H(H + N)⁻¹ at the site's mode, so the weight falls with
            # the curvature too. The second-order factor, 1 + 2(1 − W), overshoots by up to 8% at
            # 20 rows a site and none undershoots by 11%, so this is halfway. It also adds to the
            # fit's variance, which costs a prediction more than the bias does.
            skew += self.expansions.noise * apply(whiten.mT @ whiten, skew)
        return replace(measured, values=measured.values + apply(whiten, skew))

    def toward(self, coefficients: Array) -> "Expanded":
        if self.stratified:
            measured, _ = self._whole
            level, left = (
                measured.design[:, :, 0],
                measured.values - apply(measured.design, coefficients),
            )
            coefficients = coefficients.copy()
            coefficients[:, 0] += (level * left).sum(axis=1) / (level**2).sum(axis=1)
        return replace(self, point=self.expansions.toward(self.point, coefficients))

    def _without_level(self, measured: Measured) -> Measured:
        """Each stratum's level takes whatever it can explain."""
        if not self.stratified:
            return measured
        level = measured.design[:, :, :1]
        unit = level / np.linalg.norm(level, axis=1, keepdims=True)
        design = measured.design - unit @ (unit.mT @ measured.design)
        design[:, :, 0] = 0
        return Measured(design, measured.values - apply(unit @ unit.mT, measured.values))


@dataclass(frozen=True)
class Uploads:
    stacks: tuple[Expanded, ...]
    ranks: tuple[int, ...]
    moved: float = 0.0
    """How far the points went in their last move, in the linear predictor."""

    @classmethod
    def of(
        cls, study: Study, summaries: Sequence[Summary], scale: Scale, origin: float, noises: Array
    ) -> "Uploads":
        """`origin` is taken off the level, and `noises` are the sites' residual variances."""
        ranks = tuple(len(summary.estimate) for summary in summaries)
        stacks = []
        for sites in _alike(np.array(ranks), len(scale.used)):
            own = [summaries[site] for site in sites.tolist()]
            designs = [
                s.directions @ study.encoding.conversion(s.moments.scale, scale) for s in own
            ]
            stack = Expansions.of(sites, own, designs, noises[sites])
            stack = replace(stack, estimate=stack.estimate - origin * stack.design[:, :, 0])
            stacks.append(Expanded(stack, stack.point, not study.family.has_shared_level))
        return cls(tuple(stacks), ranks)

    def each(self, work: Callable[[Part], T], parts: Iterable[Part]) -> Iterator[T]:
        """`parts` are the stacks, or something for each."""
        cells = sum(stack.expansions.design.size for stack in self.stacks)
        return share_out(work, parts, cells > _STACK_CELLS * max(len(self.stacks) / 4, 1))

    @property
    def curved(self) -> bool:
        return any(stack.expansions.curved.any() for stack in self.stacks)

    def toward(self, coefficients: Array) -> "Uploads":
        """Re-expanded nearer to the sites' coefficients (K, d)."""
        if not self.curved:
            return self
        stacks = tuple(self.each(lambda s: s.toward(coefficients[s.expansions.sites]), self.stacks))
        pairs = zip(self.stacks, stacks, strict=True)
        moved = max(old.expansions.distance(old.point, new.point) for old, new in pairs)
        return Uploads(stacks, self.ranks, moved)

    def allowing_for_tilt(self) -> "Uploads":
        stacks = (replace(s, expansions=s.expansions.allowing_for_tilt()) for s in self.stacks)
        return replace(self, stacks=tuple(stacks))

    def gather(self, parts: Sequence[Array]) -> Array:
        """One row for each site, in the sites' order, from each stack's rows."""
        order = np.concatenate([stack.expansions.sites for stack in self.stacks])
        return np.asarray(np.concatenate(parts)[np.argsort(order)])

    def measurements(self, variances: Array) -> Measurements:
        """For a fit in which the sites' coefficients differ with about these variances (d,)."""
        measured = self.each(lambda stack: stack.skewed(variances), self.stacks)
        rows = {
            site: (design[: self.ranks[site]], values[: self.ranks[site]])
            for stack, each in zip(self.stacks, measured, strict=True)
            for site, design, values in zip(
                stack.expansions.sites, each.design, each.values, strict=True
            )
        }
        designs, values = zip(*(rows[site] for site in range(len(rows))), strict=True)
        return Measurements.stack(designs, values)


def _alike(ranks: Indices, size: int) -> Iterator[Indices]:
    """Sites are stacked with those of about their rank, so that little of a stack is padding."""
    kinds = np.ceil(2 * np.log2(np.maximum(ranks, 16)))
    for kind in np.unique(kinds):
        sites = np.flatnonzero(kinds == kind)
        stacks = -(-ranks[sites].sum() * size // max(_STACK_CELLS, size**2))
        yield from np.array_split(sites, min(stacks, len(sites)))
