"""What joining was worth to a site, by cross-validation on its own rows. Nothing here is sent."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fedmtl_client.fitting.fit import Assessment, Folds
from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.fitting.newton import Normal
from fedmtl_client.fitting.posterior import Belief, Posterior
from fedmtl_client.tables.passes import each
from fedmtl_common.arrays import Array
from fedmtl_common.families.base import Block, weigh
from fedmtl_common.threads import share_out

FOLDS = 5
# A table with more than FOLDS times this many rows holds out one fold of about this size.
MOST_HELD_OUT = 20_000
# With this many terms a fold's time is nearly all in LAPACK, so the folds share the processors.
_THREADED_TERMS = 150

Method = Callable[[Likelihood], Array]
"""Fits the likelihood that it is given, and returns coefficients on its scale."""


def assess(
    likelihood: Likelihood, joined: Method, alone: Posterior | None = None
) -> Assessment | None:
    """Compare a method with the site's own ridge. None if there are too few rows or people.

    `alone` is that ridge, if it has been fitted already.
    """
    folds = deal_folds(likelihood)
    if folds is None:
        return None
    alone = alone or fit_alone(likelihood.on(likelihood.moments.scale))
    fits = [(alone.likelihood, alone.refit), (likelihood, joined)]
    outcomes, (first, second) = hold_out(fits, folds, alone.likelihood.conversion @ alone.mean)
    return Assessment(alone.point(), outcomes, folds, first, second, alone.fit)


def hold_out(
    fits: list[tuple[Likelihood, Method]], folds: Folds, start: Array
) -> tuple[Block, Array]:
    """The held-out rows, fold by fold, and each method's predictors (methods, n) without them.

    The likelihoods differ only in their scales. `start` is near every fit, on that of their loss.
    """
    whole = fits[0][0].loss

    def without(fold: int) -> list[tuple[Block, Array]]:
        loss, held = whole.split(folds == fold, start)
        models = np.array([own.conversion @ fit(replace(own, loss=loss)) for own, fit in fits])
        models[:, 0] *= whole.family.has_shared_level
        return [
            (replace(b, design=np.empty((len(b), 0))), models @ b.design.T) for b in held.blocks
        ]

    parts = share_out(without, range(folds.max() + 1), len(start) >= _THREADED_TERMS)
    outcomes, predictors = zip(*chain.from_iterable(parts), strict=True)
    return Block.join(outcomes), np.hstack(predictors)


def fit_alone(likelihood: Likelihood) -> Posterior:
    """The best that the rows can do by themselves. `likelihood` is on their own scale."""
    return Posterior(likelihood, ridge_belief(likelihood))


def ridge_belief(likelihood: Likelihood) -> Belief:
    """Ridge regression on the site's own scale, with the penalty left to the evidence."""
    loss, emphasis = likelihood.loss, likelihood.encoding.emphasis(likelihood.moments.scale)
    variance, level, noise = 1.0, 2.0, 1.0
    if loss.family.has_residual_variance:
        # A constant target has no spread to go by.
        variance = likelihood.moments.target_variance or 1e-12
        level = 10 * np.sqrt(variance)
        noise = variance * loss.expansion.information[0, 0] / loss.count / 2
    spreads = emphasis * np.sqrt(variance / (2 * emphasis @ emphasis))
    spreads[0] = level
    start = np.append(loss.start[0], np.zeros(len(spreads) - 1))
    return Belief(np.ones(1), [Normal(start, np.diag(spreads))], 0.5, noise, 0.1)


def deal_folds(likelihood: Likelihood) -> Folds | None:
    """Each row's fold, or −1 for a row that is never held out.

    Rows, or people where they are known, are put in an order that depends on neither the table's
    order nor its units, and then shuffled. Folds balanced by target would give each training set
    its test set's own mean, which flatters a site that works alone.
    """
    loss, moments = likelihood.loss, likelihood.moments
    blend, spread = (
        np.sqrt(np.arange(2, len(moments.scale.used) + 2)),
        moments.target_variance**0.5 or 1,
    )
    blend = blend if likelihood.span is None else likelihood.span @ blend

    def keyed(block: Block) -> tuple[Array, Any]:
        key = (block.target - moments.target_mean) / spread / np.e + block.design @ blend
        # Rows that differ only in weight must not tie, or their order would decide between them.
        return key + np.log(weigh(block, np.ones(len(block)))), block.person

    # Filled in place, since a long table's keys are much of a site's memory.
    order, done, people, owners = np.empty(loss.count), 0, [], None
    for keys, person in each(keyed, loss.blocks):
        order[done : done + len(keys)] = keys
        done += len(keys)
        people += [] if person is None else [person]
    if people:
        _, owners = np.unique(np.concatenate(people), return_inverse=True)
        order = np.bincount(owners, order) / np.bincount(owners)
    if (units := len(order)) < FOLDS:
        return None
    # Sites of one size must not all be shuffled alike, or their errors would not average out.
    spread = max(order @ order / units - order.mean() ** 2, 0) ** 0.5
    random = np.random.default_rng([units, int(1e3 * spread)])
    ranked, folds = np.argsort(order), np.full(units, -1, dtype=np.int8)
    if (stride := min(loss.count // MOST_HELD_OUT, units)) > FOLDS:
        folds[ranked[random.choice(units, units // stride, replace=False)]] = 0
    else:
        folds[ranked] = random.permutation(units) % FOLDS
    return folds if owners is None else folds[owners]
