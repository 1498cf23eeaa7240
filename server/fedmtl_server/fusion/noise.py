"""The sites' residual variances, pooled so that a small site's is not taken at face value."""

from dataclasses import dataclass

import numpy as np

from fedmtl_common.arrays import Array

# However alike the sites look, the typical value never counts for more rows than this.
MOST_DOF = 30.0


@dataclass(frozen=True)
class Noise:
    """dof · typical / σ² is χ² with `dof` degrees of freedom."""

    typical: float
    dof: float

    @classmethod
    def pool(cls, variances: Array, dofs: Array) -> "Noise":
        """Match the mean and the spread of the logarithms, less what sampling explains.

        The log of a variance on ν degrees of freedom is off by about −1/ν, with variance 2/ν.
        """
        dofs = np.maximum(dofs, 0.5)
        logs, sampling = np.log(variances) + 1 / dofs, 2 / dofs + 2 / dofs**2
        # One site with an exact fit must not decide the matter.
        logs = np.clip(logs, np.median(logs) - 3, np.median(logs) + 3)
        weights = 1 / (sampling + 0.1)
        centre = np.average(logs, weights=weights)
        squares = (logs - centre) ** 2 * len(logs) / (len(logs) - 1)
        excess = max(np.average(squares - sampling, weights=weights**2), 0) + 2 / MOST_DOF
        return cls(float(np.exp(centre)), float(2 / excess))

    def steady(self, variances: Array, dofs: Array) -> Array:
        return (dofs * variances + self.dof * self.typical) / (dofs + self.dof)
