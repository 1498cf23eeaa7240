"""How much each row, or person, weighs in a design: who stands alone, and how large a row is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from fedmtl_client.fitting.loss import Loss
from fedmtl_client.fitting.repeats import People
from fedmtl_client.tables.passes import each
from fedmtl_common.algebra import summed_products, weighted_gram
from fedmtl_common.arrays import Array, Indices, Mask
from fedmtl_common.families.base import Block, Family, weigh

# A row of leverage 1 is isolated exactly by some combination of columns. A much lower limit would
# empty the small sites, and the noise covers what lies below this one.
ALONE = 0.99
# The variance of the noise in the score, for each unit of leverage, in squared residuals of a row.
_SCORE_VARIANCE = 0.5
# The least variance of the noise in a site's number of events, which hides 0 among 1 and 2.
_EVENT_VARIANCE = 3.0


def noise_share(family: Family, rank: int) -> float:
    """The score's noise has this multiple of `Leverage.of_score` for its covariance."""
    discrete = family.has_events or not family.has_residual_variance
    return max(_SCORE_VARIANCE, discrete * _EVENT_VARIANCE / rank)


def row_masses(family: Family, block: Block) -> Array:
    """What each row counts for before its outcome is known."""
    return weigh(block, family.sizes(block))


def mass_gram(loss: Loss) -> Array:
    grams = each(lambda b: weighted_gram(b.design, row_masses(loss.family, b)), loss.blocks)
    return np.asarray(sum(grams))


@dataclass(frozen=True)
class Leverage:
    """With u a row of the whitened design, m its mass, w its weight and h = m·‖u‖² its leverage."""

    alone: Indices
    """The positions of the rows that stand alone, by themselves or with the same person's."""
    of_curvature: Array
    """Σ h·m·u·uᵀ. In a level of k rows it is about 1/k: one row's share of the curvature."""
    of_score: Array
    """Σ h·w²·u·uᵀ, or with w for a number. Along any level it is about one row's score squared."""
    bearing: Array
    """(terms,) a sum over the rows that changes with any of them, whatever their order or units."""

    @classmethod
    def of(cls, loss: Loss, whitening: Array, flags: Sequence[int] = ()) -> "Leverage":
        """`whitening` (terms, r) makes the mass Gram matrix I: these rows', or a larger set's.

        `flags` are the places of the terms that take two values.
        """
        family, size = loss.family, whitening.shape[1]
        share = noise_share(family, size)

        def measure(block: Block) -> tuple[Array, tuple[Any, ...]]:
            masses, whitened = row_masses(family, block), (whitening.T @ block.design.T).T
            leverage = masses * np.einsum("ij,ij->i", whitened, whitened)
            # A rare level has few other rows to add to its noise, so its own count for more.
            rarity = np.square(block.design[:, list(flags)]).max(axis=1, initial=size) - size
            counted = leverage + np.minimum(rarity / loss.count, leverage) * max(1 / share - 1, 0)
            of_score = of_curvature = weighted_gram(whitened, counted * masses)
            if block.weight is not None or block.extra is not None:
                of_score = weighted_gram(whitened, counted * _score_weights(family, block))
            residual = family.row_terms(block, np.full(len(block), loss.start[0])).residual
            pull, lean = (summed_products(each, block.design) for each in (residual, leverage))
            return leverage, (of_curvature, of_score, pull, lean, residual @ residual)

        leverages, totals = [], [0.0, 0.0, 0.0, 0.0, 1e-300]
        for leverage, sums in each(measure, loss.arranged):
            leverages.append(leverage)
            totals = list(map(add, totals, sums))
        of_curvature, of_score, pull, lean, squares = map(np.asarray, totals)
        alone = np.concatenate([leverage > ALONE for leverage in leverages])
        if next(iter(loss.arranged)).person is not None:
            alone = _add_people(loss, whitening, leverages, of_curvature, of_score)
        bearing = pull * np.sqrt(loss.count / squares) + lean / np.e
        return cls(np.flatnonzero(alone), of_curvature, of_score, bearing)


def _score_weights(family: Family, block: Block) -> Array:
    """A weighted number's residual is as much smaller as its weight is larger."""
    weights = weigh(block, np.ones(len(block)))
    return weights if family.has_residual_variance and not family.has_events else weights**2


def _add_people(
    loss: Loss, whitening: Array, leverages: list[Array], of_curvature: Array, of_score: Array
) -> Mask:
    """Add each person's total as one more row, and find the rows of those who stand alone."""
    family, blocks, people = loss.family, loss.arranged, People(loss.arranged)
    totals = np.zeros((len(people.sizes), whitening.shape[1] + 3))
    for block, leverage in zip(blocks, leverages, strict=True):
        masses = row_masses(family, block)
        whitened = block.design @ whitening * masses[:, None]
        scalars = [leverage, masses, np.sqrt(_score_weights(family, block))]
        people.add(totals, block, np.column_stack([*scalars, whitened]))
    (summed, mass, score), means = totals[:, :3].T, totals[:, 3:] / totals[:, 1:2]
    leverage = mass * (means**2).sum(axis=1) * (1 - 1 / people.sizes)
    of_curvature += weighted_gram(means, leverage * mass)
    of_score += weighted_gram(means, leverage * score**2)
    owners = np.concatenate([people.owners(block) for block in blocks])
    suspects = np.flatnonzero(summed > ALONE)
    theirs = _rows_of(suspects, blocks, people)
    design = theirs.design @ whitening * np.sqrt(row_masses(family, theirs))[:, None]
    holders = people.owners(theirs)
    alone = [each for each in suspects if np.linalg.norm(design[holders == each], 2) ** 2 > ALONE]
    return np.asarray(np.isin(owners, alone))


def _rows_of(chosen: Indices, blocks: Iterable[Block], people: People) -> Block:
    return Block.join(block[np.isin(people.owners(block), chosen)] for block in blocks)
