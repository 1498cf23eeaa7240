"""MOCHA: rounds of local dual solves, steered by the coordinator."""

from dataclasses import dataclass
from typing import Literal

from fedmtl_common.encoding import Moments, Scale
from fedmtl_common.methods.base import MethodOptions


class MochaOptions(MethodOptions):
    name: Literal["mocha"] = "mocha"


@dataclass(frozen=True)
class Enrolment:
    """Up, once: what the coordinator needs to set a common scale."""

    moments: Moments


@dataclass(frozen=True)
class Task:
    """Down, each round."""


@dataclass(frozen=True)
class Update:
    """Up, each round: X_k·Δα and the scalars that steer the run."""


@dataclass(frozen=True)
class Penalty:
    """Down, at the end: what a site's own final fit is shrunk toward."""

    scale: Scale
