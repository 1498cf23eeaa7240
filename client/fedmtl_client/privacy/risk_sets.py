"""Under Cox only the rows at risk at some event count, so one of those few can stand alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fedmtl_client.fitting.loss import Loss
from fedmtl_client.privacy.leverage import ALONE
from fedmtl_client.privacy.screening import Screened
from fedmtl_client.tables.rows import Batch, Rows
from fedmtl_common.algebra import measured_axes, weighted_gram
from fedmtl_common.arrays import Array, Indices, Mask


def exposed_at_risk(loss: Loss, basis: Array, fewest: int) -> Indices:
    """The positions of the rows that the risk sets isolate: all in them, if under `fewest`."""
    (block,) = loss.arranged
    if not block.target.any():
        return np.zeros(0, dtype=np.intp)
    expected = loss.family.row_terms(block, np.zeros(len(block))).curvature
    at_risk = np.flatnonzero(expected)
    if len(at_risk if block.person is None else np.unique(block.person[at_risk])) < fewest:
        return at_risk
    strengths, axes = measured_axes(basis.T @ weighted_gram(block.design, expected) @ basis)
    whitened = block.design @ (basis @ axes / np.sqrt(strengths))
    return np.flatnonzero(expected * np.einsum("ij,ij->i", whitened, whitened) > ALONE)


def never_at_risk(rows: Screened, positions: Indices) -> Screened:
    """These rows lose their follow-up but stay, so that outcomes never decide who shares."""
    masks, done = [], 0
    for number, batch in enumerate(rows.source):
        kept = np.array(rows.kept.get(number, np.full(len(batch), True)))
        kept[kept] = np.isin(np.arange(done, done := done + kept.sum()), positions)
        masks.append(kept)
    return replace(rows, source=_Unfollowed(rows.source, masks))


@dataclass(frozen=True)
class _Unfollowed:
    source: Rows
    masks: list[Mask]

    def __iter__(self) -> Iterator[Batch]:
        for batch, mask in zip(self.source, self.masks, strict=True):
            assert batch.extra is not None
            before_any_event = np.where(mask[:, None], -1, batch.extra)
            yield replace(batch, target=batch.target * ~mask, extra=before_any_event)
