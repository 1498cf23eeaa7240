"""Leaving out the rows that a study is not about."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from fedmtl_client.decoding.aliases import entry, in_aliases
from fedmtl_client.decoding.date_columns import DateDecoder
from fedmtl_client.decoding.dates import days_of
from fedmtl_client.decoding.decoders import Context, Decoder
from fedmtl_client.decoding.faults import FaultKind
from fedmtl_client.decoding.labels import MemberDecoder
from fedmtl_client.decoding.numbers import OutcomeDecoder
from fedmtl_client.decoding.spelling import TRUTH, code_key, level_key, limit_of, unit_of
from fedmtl_client.sources.cells import Cell, Cells, text_of
from fedmtl_client.sources.sheet import CellBlock
from fedmtl_common.arrays import Array, Mask
from fedmtl_common.study.columns import Column, Feature, match_key
from fedmtl_common.study.criteria import Criterion
from fedmtl_common.terms.level import UNDECLARED

_COMPARE = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less}


class Eligibility:
    """`columns` are those that the study describes, and `positions` go by match key."""

    def __init__(
        self,
        criteria: Sequence[Criterion],
        columns: Sequence[Column],
        positions: Mapping[str, int | None],
        context: Context,
    ) -> None:
        self._described = {match_key(column.name): column for column in columns}
        self._criteria = criteria
        self.placed: list[tuple[Decoder, int | None]] = []
        far = context.aliases.far
        context = replace(context, aliases=context.aliases.model_copy(update={"far": {}}))
        for criterion in criteria:
            column = self._described.get(key := match_key(criterion.column))
            codes = column.codes if isinstance(column, Feature) else ()
            codes += entry(far, criterion.column, ())
            unfit = ineligible_codes(criterion.column, codes, criteria)
            self.placed.append((_decoder(criterion, column, unfit, context), positions[key]))
        self.ineligible = 0

    def eligible(self, block: CellBlock) -> CellBlock:
        """Nothing else in the other rows is read, so nothing else in them can be refused."""
        for criterion, (decoder, at) in zip(self._criteria, self.placed, strict=True):
            if at is not None:
                meets = _meets(criterion, decoder.decode(block.columns[at], block.rows))
                self.ineligible += len(meets) - int(meets.sum())
                block = block.take(np.flatnonzero(meets))
        return block

    def notes(self) -> Iterator[str]:
        """Of far values that let rows in, where the study has no other use for the column."""
        for decoder, _ in self.placed:
            if match_key(decoder.column.name) not in self._described:
                yield from decoder.notes() if isinstance(decoder, _ComparedDecoder) else ()


def ineligible_codes(
    name: str, codes: Sequence[str], criteria: Sequence[Criterion]
) -> tuple[str, ...]:
    """Those of a feature's codes that are within none of its bounds, being no point on its line.

    A limit such as `>60` can be compared, and a code that is itself a bound is meant as a number.
    """
    own = [each for each in criteria if match_key(each.column) == match_key(name)]
    bounds = {code_key(str(bound)) for each in own for bound in each.bounds.values()}
    return tuple(
        code for code in codes if bounds and not (limit_of(code) or code_key(code) in bounds)
    )


class _ComparedDecoder(OutcomeDecoder):
    """For a number that is only held against bounds, which even `>60` can often be."""

    def __init__(self, column: Column, context: Context, criterion: Criterion) -> None:
        super().__init__(column, context)
        self._criterion = criterion

    def survey(self, cells: Cells) -> None:
        units = {unit_of(text_of(cell)) for cell in cells.coded()[1]} - {""}
        if len(units) == 1 and not self.column.unit:
            self.column = self.column.model_copy(update={"unit": units.pop()})
        super().survey(cells)

    def _is_doubtful(self, far: float) -> bool:
        return bool(_meets(self._criterion, np.array([far]))[0])

    def read(self, cell: Cell) -> float | FaultKind:
        number = super().read(cell)
        if not isinstance(number, FaultKind) or not (ends := limit_of(text_of(cell))):
            return number
        bounds = [bound for bound in self._criterion.bounds.values() if isinstance(bound, float)]
        near = np.nextafter(np.array(bounds)[:, None], [-np.inf, np.inf])
        meets = _meets(self._criterion, np.clip([*ends, *bounds, *near.ravel()], *ends))
        if meets.all() or not meets.any():
            return min(ends, key=abs)
        setting = in_aliases('"VALUE" = "NUMBER"', f'levels."{self.column.name}"')
        return FaultKind(f"does not tell whether {self._criterion}", setting)


def _decoder(
    criterion: Criterion, column: Column | None, unfit: tuple[str, ...], context: Context
) -> Decoder:
    name, missing = criterion.column, criterion.missing + (column.missing if column else ())
    if not criterion.bounds:
        return _member_decoder(criterion, Column(name=name, missing=missing), column, context)
    missing += unfit
    if any(isinstance(bound, date) for bound in criterion.bounds.values()):
        return DateDecoder(Column(name=name, missing=missing), context)
    compared = Column(name=name, unit=column and column.unit, missing=missing)
    return _ComparedDecoder(compared, context, criterion)


def _member_decoder(
    criterion: Criterion, own: Column, described: Column | None, context: Context
) -> Decoder:
    """It gives 1 for the levels that the criterion names, and `UNDECLARED` for all others."""
    named = dict.fromkeys(criterion.levels or criterion.not_levels, 1.0)
    levels = described.levels if isinstance(described, Feature) else ()
    # The feature's other levels may differ from these only by case or zeros.
    keys = {level_key(level) for level in named if level in levels}
    codes = {level: UNDECLARED for level in levels if level_key(level) in keys} | named
    for key in TRUTH.keys() & map(level_key, named):
        # A lone F or 0 may be a level like any other, so it is no other lone letter.
        same = (word for word in TRUTH if TRUTH[word] == TRUTH[key] and len(word + key) > 2)
        codes |= dict.fromkeys(set(same) - set(map(level_key, codes)), 1.0)
    labels = [pair for pair in (described.level_labels if described else ()) if pair[0] in named]
    column = own.model_copy(update={"level_labels": tuple(labels)})
    return MemberDecoder(column, context, codes, refuse=False)


def _meets(criterion: Criterion, values: Array) -> Mask:
    if not criterion.bounds:
        return np.equal(values, 1 if criterion.levels else UNDECLARED)
    meets = np.ones(len(values), bool)
    for sign, bound in criterion.bounds.items():
        if isinstance(bound, date):
            # A time of day does not put a row past the last day.
            meets &= _COMPARE[sign](np.floor(values), days_of(bound))
        else:
            meets &= _COMPARE[sign](values, bound)
    return meets
