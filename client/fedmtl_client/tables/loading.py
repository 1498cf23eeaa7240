"""One pass over a table that is to be learnt from or scored, into a store."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from fedmtl_client.decoding.aliases import Aliases
from fedmtl_client.decoding.decoders import Context, Decoder
from fedmtl_client.decoding.eligibility import Eligibility
from fedmtl_client.decoding.faults import FaultKind, TableError
from fedmtl_client.decoding.names import PersonDecoder, SiteDecoder
from fedmtl_client.decoding.notes import column_cautions, constant_caution
from fedmtl_client.decoding.numbers import WeightDecoder
from fedmtl_client.decoding.reader import (
    Placed,
    decode,
    decoded,
    decoder_for,
    outcome_decoder,
    surveyed_blocks,
)
from fedmtl_client.sources.cells import text_of
from fedmtl_client.sources.sheet import CellBlock, Sheet
from fedmtl_client.tables.far_values import FarValues
from fedmtl_client.tables.repeats import CopiedRows
from fedmtl_client.tables.rows import Rows
from fedmtl_client.tables.spool import Spool, StoredRows
from fedmtl_common.arrays import Array
from fedmtl_common.study.columns import Feature, Target, match_key
from fedmtl_common.study.study import Study
from fedmtl_common.wording import count

MAX_SITES = 100_000
_ENOUGH_FAULTS = 1_000


class RoleColumns(NamedTuple):
    """The columns to read beside the features and the outcome."""

    weight: str | None
    person: str | None
    site: str | None


class Load:
    def __init__(
        self,
        sheet: Sheet,
        study: Study,
        context: Context,
        positions: Mapping[str, int | None],
        roles: RoleColumns,
        *,
        training: bool,
    ) -> None:
        def placed(*decoders: Decoder | None) -> Placed:
            return [(each, positions[match_key(each.column.name)]) for each in decoders if each]

        self._sheet, self._study, self._context, self._training = sheet, study, context, training
        weight, person, site = roles
        features, outcome = study.encoding.features, study.family.columns(study.target)
        self._columns: list[Feature | Target] = [*features, *(each.column for each in outcome)]
        self._sites = SiteDecoder(site, context, training=True) if site else None
        self._eligibility = Eligibility(study.include, self._columns, positions, context)
        self._features = placed(*(decoder_for(f, context, training=training) for f in features))
        self._outcome = placed(*(outcome_decoder(each, context) for each in outcome))
        self._others = placed(
            WeightDecoder(weight, context) if weight else None,
            PersonDecoder(person, context) if person else None,
            self._sites,
        )
        self._new_store = partial(
            Spool,
            len(features),
            len(study.encoding.terms),
            extras=len(outcome) - 1,
            weighted=bool(weight),
            people=bool(person),
        )
        self.store = self._new_store()
        self._far = FarValues(features, study.include)
        self._repeats = CopiedRows(positions.values())
        self._without_outcome = self._decoded = 0
        self._missing = np.zeros(len(self._columns), np.int64)
        self._sample: Array | None = None
        self.target_varies = False

    @property
    def ineligible(self) -> int:
        return self._eligibility.ineligible

    @property
    def aliases(self) -> Aliases:
        return self._far.onto(self._context.aliases)

    def run(self) -> None:
        faults = self._context.faults
        placed = [*self._eligibility.placed, *self._features, *self._outcome, *self._others]
        for block in surveyed_blocks(self._sheet, placed, self._context):
            block, outcome = self._with_outcome(self._eligibility.eligible(block))
            features, others = decoded(block, self._features), decoded(block, self._others)
            matrix = np.array([*features, *outcome, *others])
            if faults.total >= _ENOUGH_FAULTS:
                break
            if matrix.size and not faults.total:
                self._keep(matrix)
                if self._training:
                    self._far.add(matrix)
                    self._repeats.add(block, matrix)
        faults.check()
        self.store.flush()
        self._far.find()
        if self._far.found:
            whole, self.store = self.store, self._new_store()
            self._far.copy(whole, self.store)
            self._eligibility.ineligible += whole.count - self.store.count
        if not self.store.count:
            lack = f"no row with a value of {self._outcome_names('and')}"
            lack += f" in which {self._criteria}" if self.ineligible else ""
            raise TableError(f"{self._sheet.name} has {lack}.", f"The table has {lack}.")

    def _with_outcome(self, block: CellBlock) -> tuple[CellBlock, Array]:
        """The rows that have an outcome, and its columns. The other rows are not read further."""
        outcome = decode(block, self._outcome)
        if (gaps := np.isnan(outcome).any(axis=0)).any():
            self._without_outcome += int(gaps.sum())
            block, outcome = block.take(np.flatnonzero(~gaps)), outcome[:, ~gaps]
        found = self._study.family.contradictions(outcome[1:].T)
        if found and (rows := np.flatnonzero(found[0])).size:
            problem = FaultKind(f"does not fit its row: {found[1]}", "correct or remove the row")
            place = text_of(float(outcome[-1, rows[0]])), int(block.rows[rows[0]]), len(rows)
            self._context.faults.add(self._columns[-1].name, problem, *place)
        return block, outcome

    def _keep(self, matrix: Array) -> None:
        self._decoded += matrix.shape[1]
        self._missing += np.isnan(matrix[: len(self._columns)]).sum(axis=1)
        if self._sample is None:
            self._sample = matrix
        target = len(self._features)
        self.target_varies |= bool(np.any(matrix[target] != self._first_target()))
        if self._sites is None:
            self.store.append(matrix)
            return
        order = np.argsort(matrix[-1], kind="stable")
        runs = np.unique(matrix[-1, order].astype(int), return_index=True, return_counts=True)
        ordered = matrix[:-1].take(order, axis=1)
        for site, start, length in np.transpose(runs).tolist():
            self.store.append(ordered[:, start : start + length], site)
        if len(self.store.counts) > MAX_SITES:
            raise TableError(
                f"{self._sheet.name}: {self._sites.column.name!r} names more than {MAX_SITES:,} "
                "sites. Is it the right column?"
            )

    def _first_target(self) -> float:
        """Events are ordered by their times, so a table in which every row has one still varies."""
        assert self._sample is not None
        return 0 if self._study.target.event else float(self._sample[len(self._features), 0])

    def by_site(self) -> dict[str, Rows]:
        names = self._sites.names if self._sites else []
        sites = sorted((names[site], site) for site in self.store.counts)
        return {name: StoredRows(self.store, site) for name, site in sites}

    def _outcome_names(self, joint: str) -> str:
        return f" {joint} ".join(repr(decoder.column.name) for decoder, _ in self._outcome)

    @property
    def _criteria(self) -> str:
        return ", and ".join(map(str, self._study.include))

    def notes(self) -> Iterator[str]:
        name = self._sheet.name
        yield from self._sheet.irregular
        if self.ineligible:
            yield (
                f"Left out {count(self.ineligible, 'row')} of {name} as not eligible: the study "
                f"is of rows in which {self._criteria}."
            )
        if self._without_outcome:
            yield (
                f"Left out {count(self._without_outcome, 'row')} of {name} with no value of the "
                f"target {self._outcome_names('or')}."
            )
        if self._training and not self.target_varies:
            yield constant_caution(self._study.target.event or self._study.target)
        if self._training and (repeats := self._repeats.count()):
            some = "" if self._repeats.compared == self._decoded else "first "
            yield (
                f"Of the {some}{self._repeats.compared:,} rows of {name}, {repeats:,} repeat an "
                "earlier row in every column. All are used, so if they are copies, remove them: "
                "they make every effect look surer than it is."
            )
        yield from self._far.notes()
        # Two bounds on one column would each say it.
        yield from dict.fromkeys(self._eligibility.notes())
        for decoder, _ in (*self._features, *self._outcome, *self._others):
            yield from decoder.notes()
        if self._sample is not None:
            samples, shares = self._sample[: len(self._columns)], self._missing / self._decoded
            yield from column_cautions(self._columns, samples, shares)
