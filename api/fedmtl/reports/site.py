"""A site's report."""

from dataclasses import dataclass
from pathlib import Path

from fedmtl.scores import Gain
from fedmtl_client.half import Assessment, Fit
from fedmtl_client.journal import Sent
from fedmtl_client.model import Model


@dataclass(frozen=True)
class SiteResult:
    model: Model
    fit: Fit
    assessment: Assessment | None
    gain: Gain | None
    notes: tuple[str, ...]
    """What the site should know about its table, and about how the study ended."""
    leaves: tuple[str, ...]
    stays: tuple[str, ...]
    sent: tuple[Sent, ...]


def write_site_report(result: SiteResult, folder: Path) -> None:
    pass
