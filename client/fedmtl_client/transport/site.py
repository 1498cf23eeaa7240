"""A site's side of a study, the same over every transport."""

from dataclasses import dataclass, field
from functools import cached_property

from fedmtl_client.fitting.fit import Assessment, Fit
from fedmtl_client.methods.base import SitePart
from fedmtl_client.privacy.policy import Policy
from fedmtl_client.privacy.shared_view import View, Withheld
from fedmtl_client.tables.rows import Rows
from fedmtl_common.arrays import require
from fedmtl_common.methods.base import Answer, Contribution, Outcome, Request
from fedmtl_common.protocol.messages import Abstention, Upload
from fedmtl_common.study.study import Study
from fedmtl_common.threads import unlocked_property


@dataclass
class Site:
    name: str
    study: Study
    rows: Rows
    policy: Policy
    secret: bytes = field(default=b"", repr=False)
    """Seeds the noise. A live site makes its own; a study in one process is repeatable without."""
    rounds_answered: int = 0

    @cached_property
    def part(self) -> SitePart:
        kind = self.study.method.record.find(SitePart, "fedmtl_client")  # type: ignore[type-abstract]
        assert kind is not None
        return kind(self.study, self.rows, self.policy, self.secret)

    @unlocked_property
    def contribution(self) -> Contribution | Withheld:
        return self.part.contribute()

    @property
    def view(self) -> View | Withheld:
        return self.part.view

    @property
    def upload(self) -> Upload:
        return Abstention() if isinstance(self.contribution, Withheld) else self.contribution

    def answer(self, request: Request) -> Answer | Abstention:
        """The policy has the last word, whatever the coordinator asks."""
        self._require_own(request, Request)
        if (
            isinstance(self.contribution, Withheld)
            or self.rounds_answered >= self.policy.max_rounds
        ):
            return Abstention()
        self.rounds_answered += 1
        return self.part.answer(request)

    def finish(self, outcome: Outcome) -> Fit:
        self._require_own(outcome, Outcome)
        return self.part.finish(outcome)

    def conclude(self, outcome: Outcome) -> tuple[Fit, Assessment | None]:
        self._require_own(outcome, Outcome)
        return self.part.conclude(outcome)

    def caveats(self, outcome: Outcome) -> tuple[str, ...]:
        return self.part.caveats(outcome)

    def _require_own(self, message: object, base: type) -> None:
        method, kind = self.study.method, type(message)
        require(kind is method.record.find(base), f"{method.name} has no {kind.__name__}")
