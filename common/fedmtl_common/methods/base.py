"""What every method has: options, and messages that play one of four parts."""

from typing import TYPE_CHECKING

from fedmtl_common.methods.registry import METHODS, Method
from fedmtl_common.study.columns import Target
from fedmtl_common.study.settings import Settings

if TYPE_CHECKING:
    from fedmtl_common.terms.moments import Moments


class MethodOptions(Settings):
    """Each field's description becomes its comment in the study file."""

    name: str

    @property
    def record(self) -> Method:
        return METHODS[self.name]

    @property
    def graph_file(self) -> str | None:
        """The file of similar sites, if the method takes one and was given one."""
        return getattr(self, "graph", None)

    def check_target(self, target: Target, *, weighted: bool) -> None:
        """Raise ValueError, with the fix, if these options cannot fit this target."""


class Contribution:
    """Up, once: what a site opens the study with."""

    @property
    def shown_moments(self) -> "Moments | None":
        """Those of the site's rows, if the method shows them to the coordinator."""
        return getattr(self, "moments", None)


class Request:
    """Down: one round's work."""


class Answer:
    """Up: the reply to a request."""


class Outcome:
    """Down, at the end: what a site finishes its own model from."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """What the site should know about how the study ended."""
        return ()
