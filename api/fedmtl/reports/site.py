"""A site's report: whether joining helped, its model, how well that predicts, and what it sent."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fedmtl.evaluation.ranking import concordance
from fedmtl.evaluation.slope import calibration_slope
from fedmtl.evaluation.statistic import Statistic
from fedmtl.reports.calibration import Band, Calibration
from fedmtl.reports.curves import CurveCharts
from fedmtl.reports.effects import Reading, coefficient_table
from fedmtl.reports.follow_up import Drift, FollowUp
from fedmtl.reports.own_effects import OwnEffects
from fedmtl.reports.page import Table, publish, table_of
from fedmtl.reports.subgroups import SubgroupTables
from fedmtl.simulation.scores import Gain, verdict
from fedmtl_client.fitting.fit import Assessment, Fit
from fedmtl_client.model.equation import Equation
from fedmtl_client.model.model import Model
from fedmtl_client.tables.rows import Rows
from fedmtl_client.transport.sent import Sent
from fedmtl_common.terms.moments import Moments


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
    rows: Rows
    moments: Moments
    """Of all those rows."""
    ineligible: int = 0
    key_fingerprint: str | None = None
    """Of the keys that masked what the site sent, for comparing with the other sites'."""


def write_site_report(result: SiteResult, folder: Path) -> None:
    view = SiteView(result)
    ranking = {model: each.value for model, each in (view.ranking or {}).items()} or None
    classes = result.fit.family.has_classes
    summary = {
        "site": result.model.site,
        "link": result.fit.link,
        "verdict": view.verdict,
        "gain": result.gain,
        "auc": ranking if classes else None,
        "concordance": None if classes else ranking,
        "calibration_slope": view.slope,
        "rows": result.moments.rows,
        "ineligible": result.ineligible,
        "notes": result.notes,
        "sent": result.leaves,
        "held_back": result.stays,
        "key_fingerprint": result.key_fingerprint,
    }
    publish(folder, "site", result.model.study, summary=summary, tables=view.tables(), view=view)


@dataclass(frozen=True)
class SiteView:
    """What the template shows."""

    result: SiteResult

    @property
    def verdict(self) -> str:
        return verdict(self.result.gain)

    @cached_property
    def reading(self) -> Reading:
        result = self.result
        return Reading(result.model.study, result.fit.family, result.fit.scale, result.moments)

    @cached_property
    def effects(self) -> OwnEffects:
        fit, held = self.result.fit, self.result.assessment
        # A fit alone is no comparison unless its effects are of the same kind.
        if held is None or held.alone.family is not fit.family:
            return OwnEffects(self.reading, fit, None)
        alone = held.alone_in_full() if held.alone_in_full else held.alone
        return OwnEffects(self.reading, fit, alone)

    @cached_property
    def curves(self) -> CurveCharts:
        return CurveCharts(self.reading, self.effects.estimates)

    @cached_property
    def interactions(self) -> SubgroupTables:
        return SubgroupTables(self.reading, self.effects.estimates)

    @cached_property
    def follow_up(self) -> FollowUp | None:
        result = self.result
        if result.fit.family.has_shared_level:
            return None
        return FollowUp(self.reading, result.fit.coefficients, result.rows, result.moments.rows)

    @cached_property
    def calibration(self) -> Calibration | None:
        """None where the rows are too few for a chart."""
        if (held := self.result.assessment) is None:
            return None
        chart = Calibration.of(self.result.fit.family, held.outcomes, held.held_out_joined)
        return chart if chart.bands else None

    @cached_property
    def slope(self) -> Statistic | None:
        held, chart = self.result.assessment, self.calibration
        if held is None or chart is None or not chart.has_diagonal:
            return None
        rows = held.outcomes
        slope = calibration_slope(chart.family, rows, held.held_out_joined, rows.person)
        # Where predictions barely vary, they vary by fold, and against that fold's own outcomes.
        return slope if slope and slope.high - slope.low < 1 else None

    @cached_property
    def ranking(self) -> dict[str, Statistic] | None:
        """The AUC or the concordance, alone and joined."""
        held = self.result.assessment
        if held is None or not (self.result.fit.family.has_events and self.calibration):
            return None
        alone, joined = (
            concordance(held.outcomes, predictor, held.outcomes.person)
            for predictor in (held.held_out_alone, held.held_out_joined)
        )
        return {"alone": alone, "joined": joined} if alone and joined else None

    @property
    def ranking_disagrees(self) -> bool:
        """Whether it moved against the error, to the three places shown."""
        gain, ranking = self.result.gain, self.ranking
        if gain is None or ranking is None:
            return False
        alone, joined = np.round([each.value for each in ranking.values()], 3)
        return bool((joined - alone) * (gain.alone - gain.joined) < 0)

    def tables(self) -> dict[str, Table | None]:
        reading, follow_up = self.reading, self.follow_up
        equations = {"joined": self.result.model.equation}
        if self.effects.own_fit is not None:
            equations["alone"] = Equation.of(self.effects.own_fit, reading.study.encoding)
        return {
            "effects": self.effects.table(),
            "coefficients": coefficient_table("model", equations.items(), reading.family),
            "curves": self.curves.table(),
            "subgroups": self.interactions.table(),
            "calibration": table_of(Band, self.calibration.bands if self.calibration else ()),
            "kaplan_meier": follow_up.kaplan_meier.table() if follow_up else None,
            "proportional_hazards": table_of(Drift, follow_up.drifts) if follow_up else None,
            "messages": table_of(Sent, self.result.sent),
        }
