"""What a site adds to the totals in each round of the fit."""

from dataclasses import replace

import numpy as np

from fedmtl_client.methods.sealed.blurred import BlurredLoss, place
from fedmtl_client.methods.sealed.survey import Survey
from fedmtl_client.privacy.noise import Noise
from fedmtl_common.arrays import Array
from fedmtl_common.methods.sealed import Groundwork, Query, Trial
from fedmtl_common.methods.sealed.words import Sums
from fedmtl_common.mixed_model import Marginal, Measured, Totals


class Terms:
    def __init__(self, survey: Survey, groundwork: Groundwork, noise: Noise) -> None:
        self.rows, self.placed = place(survey, groundwork)
        self._baseline = survey.baseline(self.rows, groundwork, noise)
        self._loss = None
        if self.placed:
            self._loss = BlurredLoss.of(self.placed, groundwork, noise, survey.each)

    def sums(self, query: Query) -> Sums:
        sums = dict(self._baseline)
        for fit, trial in (("plain", query.plain), ("shrunk", query.shrunk)):
            assert trial is not None
            marginal, sums[f"{fit}_residuals"] = self.marginal(trial)
            sums |= {f"{fit}_{name}": part for name, part in vars(_totals(marginal, trial)).items()}
            if fit == "plain":
                sums["plain_sensitivity"] = marginal.sensitivity(trial.covariance)
        return sums

    def marginal(self, trial: Trial) -> tuple[Marginal, Array]:
        """With the squared residuals, and the number of independent rows that they are worth."""
        if self._loss is None:
            nothing = Measured(np.zeros((1, 1, len(trial.mean))), np.zeros((1, 1)))
            return nothing.marginal(trial.variances), np.zeros(2)
        (marginal, misfit), loss = self._loss.marginal(trial), self._loss.loss
        return marginal, np.array(
            [misfit, loss.effective_count * loss.family.has_residual_variance]
        )


def _totals(marginal: Marginal, trial: Trial) -> Totals:
    totals = marginal.totals(trial.mean, trial.covariance)
    # S is foreseen from the last round, and while D is moving it can be far too wide.
    traces = np.maximum(totals.traces, 0)
    leverages = totals.precision.diagonal() - traces
    return replace(totals, traces=traces, trace_squares=traces**2, leverage_squares=leverages**2)
