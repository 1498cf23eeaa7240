"""The default method on bare arrays, for estimates that come from anywhere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedmtl_common.algebra import apply
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.errors import FedmtlError
from fedmtl_common.methods.fusion import MAX_GROUPS
from fedmtl_server.methods.fusion.measurements import Measurements
from fedmtl_server.methods.fusion.population import Population
from fedmtl_server.methods.fusion.roles import Roles


@dataclass(frozen=True)
class FusedGaussians:
    population: Population

    @property
    def estimates(self) -> Array:
        """(K, d) posterior means."""
        return self.population.coefficients

    @property
    def errors(self) -> Array:
        """(K, d) posterior standard deviations."""
        return self.population.errors

    @property
    def groups(self) -> Indices:
        return self.population.labels

    @cached_property
    def weights(self) -> Array:
        """(K, K) how much the row's site borrowed from the column's. Each row sums to 1."""
        return self.population.mixing_weights().matrix()


def fuse_gaussians(estimates: Array, covariances: Array) -> FusedGaussians:
    """Fuse finite estimates (K, d), each unbiased and with its covariance (K, d, d)."""
    variances, axes = np.linalg.eigh(covariances)
    if (variances[:, 0] < -1e-8 * variances[:, -1]).any():
        raise FedmtlError("a covariance has a negative eigenvalue; pass positive semidefinite ones")
    # A typical site's size, so that one wild site does not set the units.
    unit = float(np.median((estimates**2 + variances).mean(axis=1))) or 1.0
    design = axes.mT / np.sqrt(np.maximum(variances, 1e-10 * unit))[:, :, None]
    measurements = Measurements.stack(list(design), list(apply(design, estimates)))
    nobody = np.zeros(len(estimates), dtype=bool)
    roles = Roles.lines(estimates.shape[1], intercept=False)
    return FusedGaussians(Population.fit(measurements, unit, nobody, MAX_GROUPS, roles))
