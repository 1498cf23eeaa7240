"""MOCHA as scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any, Literal

from fedmtl.estimators.base import SiteEstimator
from fedmtl.estimators.counts import SiteCountRegressor
from fedmtl.estimators.kinds import SiteClassifier, SiteRegressor
from fedmtl_common.methods.mocha import RelationshipName


@dataclass(eq=False, repr=False, kw_only=True)
class _Mocha(SiteEstimator):
    lam: float | None = None
    tol: float = 1e-3
    relationship: RelationshipName | None = None

    def _method(self) -> dict[str, Any]:
        relationship = self.relationship or (None if self.graph is None else "graph")
        return {"name": "mocha", "lam": self.lam, "tol": self.tol, "relationship": relationship}


class MochaRegressor(_Mocha, SiteRegressor):
    """A least-squares model for each site, from rounds of MOCHA.

    Args:
        lam: The penalty's strength λ. If None, the sites' evidence chooses it.
        tol: The rounds stop at this certified relative duality gap.
        relationship: How the sites are tied together: "deviations", "learned", "mean", "graph" or
            "fixed". If None, "graph" where there is one, and otherwise "deviations".
        graph: Similarities by pair of sites: `{("a", "b"): 1.0}`.

    The other parameters, and the attributes, are those of `FusionRegressor`.
    """


class MochaCountRegressor(_Mocha, SiteCountRegressor):
    """A Poisson model of a count for each site, from rounds of MOCHA.

    The parameters and attributes are those of `MochaRegressor`. `coef_` holds log rate ratios.
    """


@dataclass(eq=False, repr=False)
class MochaClassifier(_Mocha, SiteClassifier):
    """A linear model of two classes for each site, from rounds of MOCHA.

    Args:
        loss: "logistic", or "hinge", which gives scores and has no `predict_proba`.

    The other parameters and the attributes are those of `MochaRegressor`, and `classes_`.
    """

    loss: Literal["logistic", "hinge"] = "logistic"

    def _method(self) -> dict[str, Any]:
        return {**super()._method(), "loss": self.loss}

    def _has_log_odds(self) -> bool:
        return self.loss != "hinge"
