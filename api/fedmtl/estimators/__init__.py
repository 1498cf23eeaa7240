"""scikit-learn estimators that run a whole study in one process, on every site's rows."""

from fedmtl.estimators.fusion import FusionClassifier, FusionRegressor
from fedmtl.estimators.mocha import MochaClassifier, MochaRegressor
from fedmtl.estimators.scoring import site_scorer

__all__ = [
    "FusionClassifier",
    "FusionRegressor",
    "MochaClassifier",
    "MochaRegressor",
    "site_scorer",
]
