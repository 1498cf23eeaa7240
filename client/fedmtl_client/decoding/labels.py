"""Decoders for columns of labels: levels and classes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from fedmtl_client.decoding.aliases import ANY_OTHER, entry, in_aliases
from fedmtl_client.decoding.decoders import Context, Decoder
from fedmtl_client.decoding.faults import FaultKind, TableError, listed, quoted
from fedmtl_client.decoding.spelling import MISSING, TRUTH, level_key, unwrapped
from fedmtl_client.decoding.variants import identity, zeros_matter
from fedmtl_client.sources.cells import Cell, Cells, text_of
from fedmtl_common.arrays import Array, Indices
from fedmtl_common.study.columns import Column
from fedmtl_common.terms.level import UNDECLARED
from fedmtl_common.wording import count, listing


class LevelDecoder(Decoder):
    """For a category, and for a target of two classes.

    A cell is the level that it spells exactly, or else the only level that it spells loosely.
    """

    def __init__(
        self, column: Column, context: Context, codes: Mapping[str, float], *, refuse: bool
    ) -> None:
        super().__init__(column, context)
        self._codes, self._refuse = codes, refuse
        self._zeros = zeros_matter(codes)
        self._loose: dict[str, list[str]] = defaultdict(list)
        for level in codes:
            self._loose[level_key(level)].append(level)
        labelled = {level_key(label): [level] for level, label in column.level_labels}
        self._meant = _synonyms(codes) | labelled
        self._renamed = entry(context.aliases.levels, column.name, {})
        self._renamed_loosely = {level_key(own): level for own, level in self._renamed.items()}
        self._mapped = {level: self._mapped_code(level) for level in self._renamed.values()}
        self._other = self._renamed.get(ANY_OTHER, column.other)
        self._spellings: dict[str, set[str]] = defaultdict(set)
        self._known: dict[Cell, float] = {}
        self._unlisted = 0

    def _mapped_code(self, level: str) -> float:
        if levels := self._levels_like(level):
            return self._codes[levels[0]]
        if level_key(level) in MISSING | self.missing_codes:
            return np.nan
        return self._mapped_elsewhere(level)

    def _mapped_elsewhere(self, level: str) -> float:
        raise TableError(
            f"the aliases map a value of {self.column.name!r} onto {level!r}, and the study "
            f"has only {listed(self._codes)}. Choose one of those."
        )

    def _levels_like(self, text: str) -> list[str]:
        if text in self._codes:
            return [text]
        return self._loose.get(key := level_key(text)) or self._meant.get(key, [])

    def decode(self, cells: Cells, rows: Indices) -> Array:
        values = super().decode(cells, rows)
        unlisted = values == UNDECLARED
        self._unlisted += int(unlisted.sum())
        if self._other is not None:
            values[unlisted] = self._mapped_code(self._other)
        return values

    def read(self, cell: Cell) -> float | FaultKind:
        if cell in self._known:
            return self._known[cell]
        code = self._read(unwrapped(text_of(cell)))
        if not isinstance(code, FaultKind) and code != UNDECLARED:
            self._known[cell] = code
        return code

    def _read(self, text: str) -> float | FaultKind:
        key, label = level_key(text), self.value_labels.get(text)
        # Where levels differ only by case or zeros, an alias for one is none for the others.
        loosely = None if len(self._loose.get(key, ())) > 1 else self._renamed_loosely.get(key)
        if renamed := self._renamed.get(text, loosely):
            return self._mapped[renamed]
        if key in self.missing_codes:
            return np.nan
        if label and len(levels := self._levels_like(label)) == 1:
            return self._codes[levels[0]]
        if levels := self._levels_like(text):
            return self._one_of(levels, text)
        if label and (level_key(label) in self._renamed_loosely.keys() | self.missing_codes):
            return self._read(label)
        if key in MISSING:
            return np.nan
        misread = self.context.letters_in_doubt and not text.isascii()
        if not misread and (self._other is not None or not self._refuse):
            return UNDECLARED
        return FaultKind(
            f"is not one of the study's levels, {listed(self._codes)}",
            f'ask the study lead to add it, or {self._map_it()}, with "{ANY_OTHER}" for every '
            f"unlisted value; {self._or_missing()}",
        )

    def _one_of(self, levels: list[str], text: str) -> float | FaultKind:
        level, *others = levels
        if others:
            return FaultKind(f"could be any of the levels {listed(levels)}", self._map_it())
        seen = self._spellings[level]
        seen.add(text)
        alike = {
            identity(each, zeros=self._zeros) for each in seen if level_key(each) in self._loose
        }
        if level in seen and len(alike) > 1:
            return FaultKind(
                f"and another value here differ only in a detail, and the study has one "
                f"level for both, {quoted(level)}",
                f"ask the study lead to list both; if they are the same, {self._map_it()}",
            )
        return self._codes[level]

    def _map_it(self) -> str:
        setting = f'"VALUE" = "{next(reversed(list(self._codes)))}"'
        return "map it onto a level: " + in_aliases(setting, f'levels."{self.column.name}"')

    def notes(self) -> Iterator[str]:
        merges = [
            f"{quoted(text)} as {quoted(level)}"
            for level, texts in self._spellings.items()
            for text in sorted(texts - {level})
            if text.removesuffix(".0") != level
        ]
        if merges:
            yield f"In {self.column.name!r}, read {listing(merges, len(merges))}."
        if self._unlisted:
            fate = f"read as {self._other!r}" if self._other else "predicted as average"
            yield (
                f"{self.column.name!r} has a level that the study does not list in "
                f"{count(self._unlisted, 'row')}, {fate}."
            )


class MemberDecoder(LevelDecoder):
    """For some of a column's levels, where aliases may map onto the others too."""

    def _mapped_elsewhere(self, level: str) -> float:
        return UNDECLARED


def _synonyms(codes: Mapping[str, float]) -> dict[str, list[str]]:
    """By key. Where the levels are a yes and a no, any other way of writing those is taken."""
    words = {level: key for level in codes if (key := level_key(level)) in TRUTH}
    truths = {TRUTH[key]: level for level, key in words.items()}
    # Among more levels, 0 and 1 are codes like the rest.
    codes_only = len(set(codes.values())) > 2 and not all(map(str.isalpha, words.values()))
    if len({codes[level] for level in truths.values()}) < 2 or codes_only:
        return {}
    return {word: [truths[truth]] for word, truth in TRUTH.items()}
