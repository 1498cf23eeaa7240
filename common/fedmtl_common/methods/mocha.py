"""MOCHA: rounds of local dual solves, steered by the coordinator."""

import hashlib
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fedmtl_common.arrays import Array, require, require_numbers
from fedmtl_common.families.binomial import Binomial
from fedmtl_common.families.count import Count
from fedmtl_common.families.dual import DualFamily
from fedmtl_common.families.gaussian import Gaussian
from fedmtl_common.families.hinge import Hinge
from fedmtl_common.methods.base import Answer, Contribution, MethodOptions, Outcome, Request
from fedmtl_common.study.columns import Target, Text
from fedmtl_common.terms.moments import Moments, Scale

MAX_PASSES = 10_000

LossName = Literal["squared", "logistic", "hinge", "poisson"]
Variant = Literal["accelerated", "plain"]
RelationshipName = Literal["deviations", "learned", "mean", "graph", "fixed"]
LocalSolver = Literal["auto", "coordinate", "accelerated"]
SiteWeights = Literal["rows", "equal"]

LOSSES: dict[LossName, DualFamily] = {
    "squared": Gaussian(),
    "logistic": Binomial(),
    "hinge": Hinge(),
    "poisson": Count(),
}
# By a target's type: what it is called, and its losses with the default first.
_SUITED: dict[str, tuple[str, tuple[LossName, ...]]] = {
    "number": ("a number", ("squared",)),
    "binary": ("a target with two classes", ("logistic", "hinge")),
    "count": ("a count", ("poisson",)),
}

WIDTHS = np.logspace(-4, 6, 41)
"""The multiples of a trial penalty's covariance that a site scores, all in one answer."""


class MochaOptions(MethodOptions):
    name: Literal["mocha"] = "mocha"
    loss: LossName | None = Field(
        default=None,
        description="squared for a number; logistic (the default) or hinge for two classes; "
        "poisson for a count.",
    )
    lam: float | None = Field(
        default=None,
        ge=1e-12,
        le=1e12,
        description="The penalty's strength λ. If not given, the sites' evidence chooses it.",
    )
    tol: float = Field(
        default=1e-3, gt=0, lt=1, description="Stop at this certified relative duality gap."
    )
    max_rounds: int = Field(
        default=1_000, ge=1, description="Stop after this many rounds at one λ, whatever the gap."
    )
    variant: Variant = Field(
        default="accelerated",
        description="accelerated (across rounds), or plain: the published algorithm.",
    )
    relationship: RelationshipName = Field(
        default="deviations",
        description="deviations: learn how sites differ from their mean. learned: the published "
        "Ω step. mean: shrink toward the mean. graph: follow `graph`. fixed: keep `omega`.",
    )
    site_weights: SiteWeights = Field(
        default="rows", description="Weight each site's mean loss by its rows, or all equal."
    )
    graph: Text | None = Field(
        default=None, description='A CSV file of similar sites, for relationship = "graph".'
    )
    omega: tuple[tuple[float, ...], ...] | None = Field(
        default=None,
        description="Ω, with sites in order of name: kept if fixed, else plain's starting Ω₀.",
    )
    rounds_per_omega: int = Field(
        default=20, ge=1, description="The plain variant's rounds between two Ω steps."
    )
    sigma: float | None = Field(
        default=None,
        ge=1e-6,
        le=1e12,
        description="The plain variant's σ′. If not given, the smallest that is known to be safe.",
    )
    local_solver: LocalSolver = Field(
        default="auto",
        description="coordinate (dual ascent), accelerated (the same, with momentum), or auto: "
        "coordinate under plain, otherwise the fastest for the loss.",
    )
    passes: float | None = Field(
        default=None,
        gt=0,
        le=MAX_PASSES,
        description="The most passes over its rows that a site makes in a round. If not given, "
        "1 under plain, otherwise as many as the round's accuracy needs.",
    )
    share: float = Field(
        default=1,
        gt=0,
        le=1,
        description="The share of sites asked for a vector each round, largest gaps first.",
    )
    drop_rate: float = Field(
        default=0, ge=0, lt=1, description="For experiments: the chance that a site misses a round."
    )
    speed_spread: float = Field(
        default=1,
        ge=1,
        le=1_000,
        description="For experiments: the fastest site's passes over the slowest's.",
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="For all that is drawn at random.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.relationship == "graph") != (self.graph is not None):
            raise ValueError('relationship = "graph" and a graph go together; give both or neither')
        if self.sigma is not None and self.variant != "plain":
            raise ValueError('sigma belongs to the published algorithm; set variant = "plain"')
        if self.omega is None:
            if self.relationship == "fixed":
                raise ValueError('relationship = "fixed" needs omega')
            return self
        published = self.variant == "plain" and self.relationship == "learned"
        if not (published or self.relationship == "fixed"):
            raise ValueError(
                'omega is kept under relationship = "fixed", or is the start of "learned" under '
                'variant = "plain"; set one of these, or leave omega out'
            )
        _check_omega(self.omega)
        return self

    def check_target(self, target: Target, *, weighted: bool) -> None:
        if target.type not in _SUITED:
            raise ValueError(
                "MOCHA needs a loss that is a sum over rows, and that of a time to an event is "
                "not; use the method fusion, or fusion-sealed"
            )
        kind, losses = _SUITED[target.type]
        if self.loss not in (None, *losses):
            names = " or ".join(f'"{loss}"' for loss in losses)
            raise ValueError(f"the {self.loss} loss does not suit {kind}; use loss = {names}")

    def loss_for(self, target: Target) -> LossName:
        return self.loss or _SUITED[target.type][1][0]


def _check_omega(rows: tuple[tuple[float, ...], ...]) -> None:
    if not rows or any(len(row) != len(rows) for row in rows):
        raise ValueError("omega must be a square matrix, with a row for each site")
    omega = np.array(rows)
    eigenvalues = np.linalg.eigvalsh(omega)
    symmetric = np.abs(omega - omega.T).max() <= 1e-8 * np.abs(omega).max()
    if not symmetric or eigenvalues[0] <= 1e-13 * eigenvalues[-1]:
        raise ValueError(
            "omega must be symmetric and positive definite; "
            "if it is singular, add a small multiple of the identity"
        )


@dataclass(frozen=True)
class Enrolment(Contribution):
    """Up, once: what the coordinator needs to set a common scale."""

    moments: Moments
    weight: float
    """The sum of the rows' weights: the row count, unless the study has a weight column."""
    summarised: bool = False
    """The site's rounds run on its summary's quadratic, and not on its rows."""


@dataclass(frozen=True)
class Setup:
    """The common scale of the terms and the target, on which every round's vectors lie."""

    scale: Scale
    target_centre: float
    target_spread: float


@dataclass(frozen=True)
class Shrinkage:
    """The penalty ½(w − mean)ᵀC⁻¹(w − mean) on a sum of losses, with C = FᵀF + a diagonal."""

    mean: Array
    factor: Array
    """F (r, d): the directions in which sites are known to differ."""
    variances: Array
    """(d,) the diagonal."""
    own_share: float = 0.0
    """The site's weight over all the others': how far its own rows have drawn `mean` to them."""

    def check(self, size: int) -> None:
        require_numbers("the penalty's mean", self.mean, size)
        require(self.factor.size <= (size + 1) * size, "the penalty has too many directions")
        require_numbers("the penalty's factor", self.factor, self.factor.size // size, size)
        require_numbers("the penalty's variances", self.variances, size, least=1e-100)
        require_numbers("the site's share", self.own_share, least=0)


@dataclass(frozen=True)
class Task(Request):
    """Down, each round. A site does whichever of the three jobs it is given: solve, score, try."""

    number: int
    """Names the round's content, for the answer to repeat."""
    held: int = 0
    """The stamp of the site's X_k·α that the coordinator holds; 0 if it holds none."""
    setup: Setup | None = None
    centre: Array | None = None
    """Solve min_w f_k(w) + ‖w − centre‖²/(2·step), where f_k is the site's mean loss..."""
    step: float = 0.0
    passes: float = 0.0
    """...in at most this many passes over the rows..."""
    accuracy: float = 0.0
    """...or until that problem's own duality gap is this small."""
    candidate: Array | None = None
    """Score this model."""
    trial: Shrinkage | None = None
    """Score this penalty, at each of `WIDTHS`."""


@dataclass(frozen=True)
class Update(Answer):
    """Up, each round: X_k·Δα and the scalars that steer the run."""

    number: int
    needs_setup: bool = False
    """The site has just started, and can do nothing until a task carries the set-up."""
    base: int = 0
    """The stamp of the vector that `change` is measured from: the task's `held`, or 0 for zero."""
    change: Array | None = None
    conjugate: float = 0.0
    """The mean of ℓ*(−α) over the rows: the site's term of the dual objective."""
    solved_loss: float = 0.0
    """f_k at the local solution, centre + step·X_k·α."""
    passes: float = 0.0
    candidate_loss: float | None = None
    surprise: Array | None = None
    """−2·log of the evidence for the trial at each of `WIDTHS`, less the least of these."""


@dataclass(frozen=True)
class Penalty(Outcome):
    """Down, at the end: what a site's own final fit is shrunk toward, in the target's units."""

    scale: Scale
    shrinkage: Shrinkage
    lam: float
    gap: float | None
    """The certified relative duality gap; None if no candidate was scored by every site."""
    converged: bool
    rescaled: bool = False
    """The site's target looked to be in other units, and the study allowed for that."""

    @property
    def caveats(self) -> tuple[str, ...]:
        reached = "no certified gap" if self.gap is None else f"a gap of {self.gap:.2g}"
        short = f"The study ended short of its tolerance, with {reached}."
        caveats = [] if self.converged else [short]
        if self.rescaled:
            caveats.append(
                "This site's target is so unlike the other sites' in level or spread that it may "
                "be in other units. The study allowed for that, and the model is in this site's "
                "own units. Check them."
            )
        return tuple(caveats)


def stamp(vector: Array) -> int:
    """Names a vector by its content, since round numbers repeat after a restart. Never 0."""
    return int.from_bytes(hashlib.blake2b(vector.tobytes(), digest_size=7).digest()) + 1
