"""What a transport needs from the site's half of a method."""

from dataclasses import dataclass
from typing import Protocol

from fedmtl_client.view import Withheld
from fedmtl_common.arrays import Array, Mask
from fedmtl_common.encoding import Scale
from fedmtl_common.findings import Link
from fedmtl_common.messages import Contribution, Outcome


@dataclass(frozen=True)
class Fit:
    """A linear model of one site's rows. Vectors are on `scale`, in the target's units."""

    link: Link
    scale: Scale
    coefficients: Array
    covariance: Array | None = None
    """Of the coefficients, from the methods that can give intervals."""
    residual_variance: float | None = None
    residual_dof: float | None = None
    """The degrees of freedom of the t distribution that intervals use; None for a normal one."""
    borrowed: Mask | None = None
    """The coefficients that come more from the other sites than from this one's rows."""
    threshold: float = 0.0
    """The linear predictor above which a row is labelled positive."""


@dataclass(frozen=True)
class Assessment:
    """What joining was worth, by cross-validation on the site's rows. It stays at the site."""

    alone: Fit
    """The best model that the site could fit without the study."""
    target: Array
    """The targets of the rows that were held out: all of them, or a large sample."""
    held_out_alone: Array
    """Each of those rows' linear predictor from a model that did not see it."""
    held_out_joined: Array


class SiteHalf(Protocol):
    """Built from (study, rows, policy). MOCHA's half also has `answer(task) -> Update`.

    All that it sends is computed from the shared view. Only `finish` and `assess` see all rows.
    """

    def contribute(self) -> Contribution | Withheld:
        """The site's one upload. The same rows give the same upload."""

    def finish(self, outcome: Outcome) -> Fit:
        """The site's own model. Raises ProtocolError if `outcome` is impossible."""

    def assess(self, outcome: Outcome) -> Assessment | None:
        """None where there are too few rows to hold any out."""
