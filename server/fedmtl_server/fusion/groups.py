"""Groups of sites. Groups show as factors, so they are looked for among the q factor scores."""

from dataclasses import dataclass

import numpy as np

from fedmtl_common.arrays import Array
from fedmtl_server.fusion.hierarchy import MIN_SUPPORT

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
    evidence: float
    """The log likelihood less the Bayesian information criterion's penalty."""

    @property
    def precisions(self) -> Array:
        """(K, q, q) of each site's estimate about its group's centre."""
        return np.linalg.inv(self.noises + self.within)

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
    noises = np.linalg.inv(precision + 1e-6 * np.eye(factors))
    estimates = (noises @ shift[:, :, None])[:, :, 0]
    shrunk = np.linalg.solve(precision + np.eye(factors), shift[:, :, None])[:, :, 0]
    best = latest = _fit(estimates, noises, np.ones((sites, 1)), np.eye(factors))
    for count in range(2, min(most, sites // MIN_SUPPORT) + 1 if factors else 0):
        # Two groups can be a poor account of three, so one failure does not end the search.
        if (
            count > len(best.centres) + 2
            or (membership := _split(shrunk, latest.membership)) is None
        ):
            break
        centres = membership.T @ shrunk / membership.sum(axis=0)[:, None]
        apart = shrunk - membership @ centres
        latest = _fit(estimates, noises, membership, apart.T @ apart / sites)
        sizes = np.bincount(latest.membership.argmax(axis=1), minlength=count)
        if sizes.min() >= MIN_SUPPORT and latest.evidence > best.evidence:
            best = latest
    return best


def _split(points: Array, membership: Array) -> Array | None:
    """Cut the group whose best cut across its main axis removes the most squared distance."""
    labels, count = membership.argmax(axis=1), membership.shape[1]
    if len(np.unique(labels)) < count:
        return None
    best, moved = 0.0, None
    for group in range(count):
        members = np.flatnonzero(labels == group)
        below = np.arange(MIN_SUPPORT, len(members) - MIN_SUPPORT + 1)
        if not below.size:
            continue
        centred = points[members] - points[members].mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        order = np.argsort(along)
        sums = np.cumsum(along[order])[below - 1]
        gains = sums**2 * len(members) / (below * (len(members) - below))
        if gains.max() > best:
            best, moved = gains.max(), members[order[: below[gains.argmax()]]]
    if moved is None:
        return None
    labels[moved] = count
    return np.eye(count + 1)[labels]


def _fit(estimates: Array, noises: Array, membership: Array, within: Array) -> Groups:
    """Expectation-maximisation, with the centres by generalised least squares."""
    (sites, factors), count, likelihood = estimates.shape, membership.shape[1], -np.inf
    for _ in range(_MOST_STEPS):
        covariances = noises + within
        precisions = np.linalg.inv(covariances)
        totals = centre_precisions(membership, precisions)
        shifts = membership.T @ (precisions @ estimates[:, :, None])[:, :, 0]
        centres = np.linalg.solve(totals, shifts[:, :, None])[:, :, 0]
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


def centre_precisions(membership: Array, precisions: Array) -> Array:
    """(G, q, q) how well the sites fix each group's centre, beyond a standard normal prior."""
    return np.einsum("kg,kij->gij", membership, precisions) + np.eye(precisions.shape[1])
