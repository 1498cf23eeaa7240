"""Checks the arrays that are given to `fedmtl.mocha`, and makes local problems of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fedmtl._arrays import as_numbers
from fedmtl_client.methods.mocha.problem import Problem
from fedmtl_common.arrays import Array
from fedmtl_common.errors import FedmtlError
from fedmtl_common.families.base import Block
from fedmtl_common.methods.mocha import LOSSES, LossName
from fedmtl_common.study.columns import Target
from fedmtl_server.methods.graph import Graph, checked_similarities

# Beyond this, the squares of the dual's terms would not be finite.
LARGEST = 1e15


def as_problems(
    Xs: Sequence[ArrayLike],
    ys: Sequence[ArrayLike],
    exposures: Sequence[ArrayLike] | None,
    loss: LossName,
) -> list[Problem]:
    if not (np.iterable(Xs) and np.iterable(ys)):
        raise FedmtlError("Xs and ys must be lists, with one array a site")
    designs = [as_numbers(f"Xs[{site}]", X, largest=LARGEST) for site, X in enumerate(Xs)]
    targets = [as_numbers(f"ys[{site}]", y, largest=LARGEST) for site, y in enumerate(ys)]
    if len(designs) != len(targets) or len(designs) < 2:
        raise FedmtlError(
            f"Xs holds {len(designs)} arrays and ys holds {len(targets)}; "
            "give each one array a site, for two sites or more"
        )
    for site, (design, target) in enumerate(zip(designs, targets, strict=True)):
        if design.ndim != 2 or not design.size:
            raise FedmtlError(f"Xs[{site}] has shape {design.shape}; give (rows, d), with no 0")
        if design.shape[1] != designs[0].shape[1]:
            raise FedmtlError(
                f"Xs[{site}] has {design.shape[1]} columns and Xs[0] has {designs[0].shape[1]}; "
                "give every site the same columns"
            )
        if target.shape != design.shape[:1]:
            raise FedmtlError(
                f"ys[{site}] has shape {target.shape}; give ({len(design)},), one for each row"
            )
    extras = _exposures(exposures, targets, loss)
    blocks = (
        Block(X, _target(site, y, loss), np.full(len(y), 1 / len(y)), extra=extra)
        for site, (X, y, extra) in enumerate(zip(designs, targets, extras, strict=True))
    )
    return [Problem(LOSSES[loss], block) for block in blocks]


def _target(site: int, target: Array, loss: LossName) -> Array:
    """As the loss's family takes it."""
    family = LOSSES[loss]
    if family.has_events:
        if len(wrong := target[np.abs(target) != 1]):
            raise FedmtlError(
                f"the {loss} loss needs labels −1 and +1, and ys[{site}] holds {wrong[0]:g}; "
                'use 2*y − 1 for labels 0 and 1, or loss="squared" for numbers'
            )
        return (target + 1) / 2
    (column,) = family.columns(Target(name="y"))
    if column.allowed is not None and len(wrong := target[~column.allowed(target)]):
        raise FedmtlError(
            f"ys[{site}] holds {wrong[0]:g}; for the {loss} loss, each must be {column.rule}"
        )
    return target


def _exposures(
    exposures: Sequence[ArrayLike] | None, targets: Sequence[Array], loss: LossName
) -> Sequence[Array | None]:
    if exposures is None:
        return [None] * len(targets)
    if loss != "poisson":
        raise FedmtlError('exposures belong to counts; set loss="poisson", or leave them out')
    if not np.iterable(exposures) or len(exposures := list(exposures)) != len(targets):
        raise FedmtlError(f"exposures must be a list of {len(targets)} arrays, one a site")
    extras = []
    for site, (exposure, target) in enumerate(zip(exposures, targets, strict=True)):
        sizes = as_numbers(f"exposures[{site}]", exposure, target.shape, LARGEST)
        if sizes.min() <= 0:
            raise FedmtlError(f"exposures[{site}] holds {sizes.min():g}; each must be above 0")
        extras.append(sizes[:, None])
    return extras


def as_edges(graph: ArrayLike, sites: int) -> Graph:
    matrix = checked_similarities(graph, sites, sites)
    pairs = np.argwhere(matrix + matrix.T)
    return {(str(first), str(second)): matrix[first, second] for first, second in pairs}
