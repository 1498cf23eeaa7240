"""Groups of sites. Groups show as factors, so they are looked for among the q factor scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl_common.algebra import apply, inverse
from fedmtl_common.arrays import Array, Mask
from fedmtl_server.methods.fusion.hierarchy import MIN_SUPPORT

_MOST_STEPS = 25


@dataclass(frozen=True)
class Groups:
    """f_k ~ Σ_g share_g · N(centres_g, within), each seen as an estimate with some noise."""

    estimates: Array
    """(K, q)"""
    noises: Array
    """(K, q, q)"""
    membership: Array
    """(K, G) the probability that each site is in each group."""
    centres: Array
    """(G, q)"""
    within: Array
    """(q, q)"""
    gain: float
    """The log evidence over that for one group, by the Bayesian information criterion."""

    @cached_property
    def precisions(self) -> Array:
        """(K, q, q) of each site's estimate about its group's centre."""
        return inverse(self.noises + self.within)

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        return self.membership.sum(axis=0), _centre_precisions(self.membership, self.precisions)

    def without(self, row: int | None) -> tuple[Array, Array, Array]:
        """A further site's f, judged by all sites but this one: the groups' shares and centres,
        and the covariance about a centre, which includes the uncertainty of where that lies.
        """
        (sizes, totals), centres = self._totals, self.centres
        if row is not None:
            own = self.membership[row, :, None, None] * self.precisions[row]
            sizes, totals = sizes - self.membership[row], totals - own
            centres = centres - apply(inverse(totals) @ own, self.estimates[row] - centres)
        shares = sizes / sizes.sum()
        return shares, centres, self.within + (shares[:, None, None] * inverse(totals)).sum(axis=0)

    def posterior(self) -> tuple[Array, Array]:
        """The mean (K, q) and covariance (K, q, q) of each site's f."""
        gains = self.within @ self.precisions
        means = self.centres + (self.estimates[:, None] - self.centres) @ gains.mT
        mean = (self.membership[:, None] @ means)[:, 0]
        apart = means - mean[:, None]
        return mean, gains @ self.noises + (apart.mT * self.membership[:, None]) @ apart


def find_groups(precision: Array, shift: Array, most: int) -> Groups:
    """Split groups in two while the evidence rises, given each site's likelihood of its f."""
    sites, factors = shift.shape
    noises = inverse(precision + 1e-6 * np.eye(factors))
    estimates = apply(noises, shift)
    shrunk = apply(inverse(precision + np.eye(factors)), shift)
    single = best = latest = _fit(estimates, noises, np.ones((sites, 1)), np.eye(factors))
    # Two groups can be a poor account of three, so one failure does not end the search.
    while factors and len(latest.centres) < min(most, len(best.centres) + 2):
        if (membership := _split(shrunk, latest.membership)) is None:
            break
        centres = membership.T @ shrunk / membership.sum(axis=0)[:, None]
        apart = shrunk - membership @ centres
        latest = _fit(estimates, noises, membership, apart.T @ apart / sites)
        sizes = np.bincount(latest.membership.argmax(axis=1), minlength=len(centres))
        if sizes.min() >= MIN_SUPPORT and latest.gain > best.gain:
            best = latest
    return replace(best, gain=best.gain - single.gain)


def _split(points: Array, membership: Array) -> Array | None:
    """Cut the group whose best cut across its main axis removes the most squared distance."""
    labels, count = membership.argmax(axis=1), membership.shape[1]
    sizes = np.bincount(labels, minlength=count)
    if sizes.min() == 0 or sizes.max() < 2 * MIN_SUPPORT:
        return None
    cuts = []
    for group in np.flatnonzero(sizes >= 2 * MIN_SUPPORT):
        members = np.flatnonzero(labels == group)
        centred = points[members] - points[members].mean(axis=0)
        removed, lower = best_cuts(
            centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1:]
        )
        cuts.append((removed[0], members[lower[:, 0]]))
    _, moved = max(cuts, key=lambda cut: cut[0])
    labels[moved] = count
    return np.asarray(np.eye(count + 1)[labels])


def best_cuts(centred: Array) -> tuple[Array, Mask]:
    """For each column of (n, m), the most of its sum of squares that a cut in two removes, and
    which rows lie below that cut. Each side keeps at least MIN_SUPPORT rows.
    """
    count, order = len(centred), np.argsort(centred, axis=0)
    below = np.arange(MIN_SUPPORT, count - MIN_SUPPORT + 1)
    sums = np.cumsum(np.take_along_axis(centred, order, axis=0), axis=0)[below - 1]
    removed = sums**2 * (count / (below * (count - below)))[:, None]
    return removed.max(axis=0), np.argsort(order, axis=0) < below[removed.argmax(axis=0)]


def _fit(estimates: Array, noises: Array, membership: Array, within: Array) -> Groups:
    """Expectation-maximisation. The gain is right up to a constant, the same for every fit."""
    (sites, factors), count, likelihood = estimates.shape, membership.shape[1], -np.inf
    for _ in range(_MOST_STEPS):
        covariances = noises + within
        precisions = inverse(covariances)
        shifts = membership.T @ apply(precisions, estimates)
        centres = apply(inverse(_centre_precisions(membership, precisions)), shifts)
        apart = estimates[:, None] - centres
        pulls = apart @ precisions
        logs = np.log(membership.mean(axis=0) + 1e-12) - (apart * pulls).sum(axis=2) / 2
        by_site = np.logaddexp.reduce(logs, axis=1)
        membership = np.exp(logs - by_site[:, None])
        volume = np.linalg.slogdet(covariances).logabsdet.sum()
        previous, likelihood = likelihood, float(by_site.sum() - volume / 2)
        if likelihood - previous < 0.1 or not factors:
            break
        excess = ((pulls.mT * membership[:, None]) @ pulls - precisions).mean(axis=0)
        within = within + within @ excess @ within
    evidence = likelihood - count * (factors + 1) * np.log(sites) / 2
    return Groups(estimates, noises, membership, centres, within, float(evidence))


def _centre_precisions(membership: Array, precisions: Array) -> Array:
    """(G, q, q) how well the sites fix each group's centre, beyond a standard normal prior."""
    totals: Array = np.einsum("kg,kij->gij", membership, precisions)
    return totals + np.eye(precisions.shape[1])
