"""What a transport needs from the site's part of a method."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from fedmtl_client.fitting.fit import Assessment, Fit
from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.methods.summary import summarise
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.privacy.screening import Screened
from fedmtl_client.privacy.shared_view import View, Withheld, shared_view
from fedmtl_client.tables.rows import Rows
from fedmtl_common.errors import ProtocolError
from fedmtl_common.families.base import Family
from fedmtl_common.methods.base import Answer, Contribution, Outcome
from fedmtl_common.methods.fusion import Summary
from fedmtl_common.study.study import Study
from fedmtl_common.terms.moments import Moments
from fedmtl_common.threads import unlocked_property


class SitePart(ABC):
    """All that it sends is computed from `view`. Only `finish` and `assess` see every row."""

    about_the_model = "The finished model, which this site fits to all its rows."
    """For the list of what stays at the site."""

    def __init__(self, study: Study, rows: Rows, policy: Policy, secret: bytes) -> None:
        self._study, self._rows, self._policy, self._secret = study, rows, policy, secret

    @property
    def _family(self) -> Family:
        """Whose loss the summary and the site's own fit use."""
        return self._study.family

    @unlocked_property
    def view(self) -> View | Withheld:
        return shared_view(self._rows, self._study, self._policy, self._family)

    @unlocked_property
    def summary(self) -> Summary | Withheld:
        """The view's loss as the policy lets it be seen."""
        view = self.view
        return view if isinstance(view, Withheld) else summarise(view, self._policy, self._secret)

    @property
    def own_moments(self) -> Moments:
        """Exact, and of all the rows: for the site's report, and never to be sent."""
        return self._likelihood.moments

    @unlocked_property
    def _likelihood(self) -> Likelihood:
        """Of all the rows. Where the view has them all, its passes over them are not repeated."""
        view = self.view
        if isinstance(view, View) and view.rows.whole and view.rows.source is self._rows:
            return view.likelihood
        return Likelihood.of(self._rows, self._study, family=self._family)

    @abstractmethod
    def contribute(self) -> Contribution | Withheld:
        """The site's one upload. The same rows give the same upload."""

    @abstractmethod
    def describe(self, upload: Any, /) -> str:
        """For a data steward: what `upload` holds besides its moments, and what follows it."""

    @property
    def shared_rows(self) -> Screened:
        """Of a site that shares."""
        assert isinstance(self.view, View)
        return self.view.rows

    @property
    def directions_kept(self) -> tuple[int, int] | None:
        """How many are shared, and of how many, if the policy cuts them down."""
        view = self.view
        assert isinstance(view, View)
        return (len(view.directions), view.axes.shape[1] + 1) if view.cut else None

    @property
    def key_fingerprint(self) -> str | None:
        """Of the set of keys that mask the site's sums, under a method that has them."""
        return None

    def keep_state_in(self, folder: Path) -> None:  # noqa: B027 (few methods have any)
        """Gives a live site's part a place for what must outlast the process."""

    def caveats(self, outcome: Outcome) -> tuple[str, ...]:
        """What the site should know once it has finished."""
        return outcome.caveats

    def answer(self, task: Any, /) -> Answer:
        """`task` is the method's own kind of `Request`."""
        raise ProtocolError("a one-shot study has no rounds")

    @abstractmethod
    def finish(self, outcome: Outcome) -> Fit:
        """The site's own model. Raises ProtocolError if `outcome` is impossible."""

    @abstractmethod
    def assess(self, outcome: Outcome) -> Assessment | None:
        """None where there are too few rows to hold any out."""

    def conclude(self, outcome: Outcome) -> tuple[Fit, Assessment | None]:
        """Both of those, which may share much of their work."""
        return self.finish(outcome), self.assess(outcome)
