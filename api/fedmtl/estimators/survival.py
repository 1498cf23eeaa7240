"""Time to an event: what a survival model adds to a site estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fedmtl.estimators.base import WITH_SITES, SiteEstimator
from fedmtl.estimators.training import Argument, Response
from fedmtl.evaluation.ranking import concordance
from fedmtl.evaluation.strata import within_sites
from fedmtl_common.arrays import Array
from fedmtl_common.errors import FedmtlError
from fedmtl_common.families.base import Block

_WITH_OUTCOME = {**WITH_SITES, "event": True, "entry": True}


class SiteSurvival(SiteEstimator):
    __metadata_request__fit = __metadata_request__score = _WITH_OUTCOME

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sites: Any = None,
        event: Any = None,
        entry: Any = None,
    ) -> Self:
        """y is the follow-up time, or scikit-survival's structured array of events and times.

        Args:
            event: (rows,) True or 1 where the time ended in the event, and 0 where it was censored.
            entry: (rows,) when each row came under observation, if not all at 0.
        """

        def respond(rows: int) -> Response:
            response = _response(y, event, entry, rows)
            if not response.further["event"].values.any():
                raise FedmtlError("every time is censored, so there is no event to learn from")
            return response

        return self._fit(X, y, respond, sample_weight, sites)

    def predict(self, X: Any, *, sites: Any = None) -> Array:
        """The hazard ratio against the average row: higher where the event tends to come sooner."""
        return self._predicted(self._cases(X, sites))["prediction"]

    def predict_risk(self, X: Any, at: float | Sequence[float], *, sites: Any = None) -> Array:
        """The chance of the event by a time (rows,), or by each of several (rows, times).

        It is NaN beyond a site's longest follow-up, and at a site that `fit` did not see.
        """
        if not np.size(at):
            raise FedmtlError("at needs a time, in the units of y")
        columns = self._predicted(self._cases(X, sites), at=at)
        risks = np.column_stack([columns[f"risk_{time:.12g}"] for time in np.atleast_1d(at)])
        return risks if np.ndim(at) else risks[:, 0]

    def score(
        self, X: Any, y: Any, *, sites: Any = None, event: Any = None, entry: Any = None
    ) -> float:
        """Harrell's concordance over the pairs of rows from one site; NaN if there are none."""
        cases, model = self._cases(X, sites), self.model_
        response = _response(y, event, entry, cases.rows)
        events, *entries = (each.values for each in response.further.values())
        names = cases.by_name[model.site_column] if model.site_column else np.zeros(cases.rows)
        times = np.column_stack([response.target.values, *entries])
        extra = within_sites(model.family, times, np.unique(names, return_inverse=True)[1])
        found = concordance(Block(times, events, extra=extra), self._linear(cases))
        return np.nan if found is None else found.value


def _response(y: Any, event: Any, entry: Any, rows: int) -> Response:
    fields = getattr(getattr(y, "dtype", None), "names", None) or ()
    if len(fields) == 2 and event is None:
        events, times = (Argument.of(y[field], "y", rows, field) for field in fields)
    elif not fields and event is not None:
        events, times = Argument.of(event, "event", rows), Argument.of(y, "y", rows)
    else:
        raise FedmtlError(
            "give the follow-up times as y with event=, or give y alone as scikit-survival's "
            "structured array of the event and the time"
        )
    if not np.isin(events.values, (0, 1)).all():
        raise FedmtlError(
            "the event must be True or 1 where it happened, and False or 0 where the time was "
            "censored, as in event=(status == 2); a structured y has it as its first field"
        )
    late = {} if entry is None else {"entry": Argument.of(entry, "entry", rows)}
    return Response(times, "survival", further={"event": events, **late})
