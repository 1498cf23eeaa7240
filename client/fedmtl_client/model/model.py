"""`model.json`: all that is needed to predict, in a form that a person can read."""

import logging
import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from fedmtl_client.decoding.aliases import NO_ALIASES, Aliases
from fedmtl_client.model.equation import Coefficient, Equation
from fedmtl_client.model.notes import RowNotes
from fedmtl_client.model.predictor import Chosen, Predictor
from fedmtl_client.model.ranges import Ranges
from fedmtl_client.sources.opening import Source
from fedmtl_client.tables.prediction import Chunk, read_cases
from fedmtl_common.arrays import Array
from fedmtl_common.errors import FedmtlError
from fedmtl_common.families.base import Block, Family
from fedmtl_common.families.registry import BY_LINK
from fedmtl_common.files import write_whole
from fedmtl_common.findings import Link
from fedmtl_common.study.columns import match_key
from fedmtl_common.study.settings import Settings
from fedmtl_common.study.study import Study
from fedmtl_common.wording import count, listing

log = logging.getLogger("fedmtl")

FILE_NAME = "model.json"

GivenAliases = Aliases | str | PathLike[str] | None


class Model(Settings):
    """One site's model, the shared one, or from a simulation every site's."""

    format: Literal[1, 2] = 2
    site: str | None = None
    fitted: date | None = None
    link: Link
    threshold: float = 0
    """For two classes, the linear predictor above which a row is labelled positive."""
    equation: Equation
    """The site's own, or else the one for a site that took no part."""
    site_column: str | None = None
    sites: dict[str, Equation] = Field(default_factory=dict)
    inherited: tuple[Coefficient, ...] = ()
    """In a study of very many levels, those that a site lacks."""
    ranges: Ranges = Field(default_factory=dict)
    """About the lowest and highest value of each number that the model was fitted on."""
    terms: dict[str, str] = Field(default_factory=dict)
    """For a reader: how each term is worked out, where its name does not say."""
    curves: dict[str, dict[str, float]] = Field(default_factory=dict)
    """For a reader: what `equation` adds at values of each curved number, beside its middle."""
    study: Study
    aliases: Aliases = NO_ALIASES

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.link not in BY_LINK:
            raise ValueError(f"this version does not know the link {self.link!r}; upgrade fedmtl")
        _ = self.predictor  # It refuses a term that the study lacks.
        return self

    @property
    def family(self) -> Family:
        return BY_LINK[self.link]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.study.encoding, self._equations, self.inherited)

    def place(self, site: str) -> int:
        """Of the site's equation: 0 for `equation`, and from 1 for those of `sites`."""
        return self._places.get(match_key(site), 0)

    def save(self, folder: str | PathLike[str]) -> None:
        content = self.__pydantic_serializer__.to_json(self, indent=1, exclude_none=True)
        # Each of a site's coefficients, and each row of its covariance, takes one line.
        write_whole(Path(folder, FILE_NAME), re.sub(rb"\n    (?: +|(?=[]}]))", b" ", content))

    def predict(self, data: Source, *, aliases: GivenAliases = None) -> Array:
        """For each row, the column `prediction` of `fedmtl predict`."""
        chunks = self.predict_columns(data, aliases=aliases)
        return np.concatenate([columns["prediction"] for columns in chunks])

    def predict_columns(
        self,
        data: Source,
        *,
        intervals: bool = False,
        at: float | Sequence[float] = (),
        keep: str | Sequence[str] = (),
        aliases: GivenAliases = None,
    ) -> Iterator[dict[str, NDArray[Any]]]:
        """The columns that `fedmtl predict` prints, a chunk of rows at a time."""
        family, times, unknown = self.family, self.checked_times(at), 0
        if intervals:
            self.require_intervals()
        for chunk, chosen in self.read(data, keep=keep, aliases=aliases):
            predictor = self.predictor.linear(chunk.values, chosen)
            sizes = family.sizes(Block(chunk.values, predictor, extra=chunk.extra))
            columns: dict[str, NDArray[Any]] = {"prediction": sizes * family.predict(predictor)}
            if family.has_classes:
                labels = np.array(self.study.target.classes, dtype=object)
                columns["label"] = labels[(predictor > self.threshold).astype(np.intp)]
            if intervals:
                reach = self.predictor.reach(chunk.values, chosen)
                columns["low"] = sizes * family.predict(predictor - reach)
                columns["high"] = sizes * family.predict(predictor + reach)
            if times:
                risks = self.predictor.risks(predictor, chosen, times)
                columns |= {f"risk_{t:.12g}": each for t, each in zip(times, risks.T, strict=True)}
                unknown += int(np.isnan(risks).any(axis=1).sum())
            if twins := columns.keys() & chunk.kept.keys():
                raise FedmtlError(f"the output has its own {listing(twins)}; rename it to keep it")
            yield {**chunk.kept, **columns}
        if unknown:
            log.warning(
                "A risk is left empty in %s: the site has seen no event, or followed nobody for "
                "that long.",
                count(unknown, "row"),
            )

    def read(
        self, data: Source, *, keep: str | Sequence[str] = (), aliases: GivenAliases = None
    ) -> Iterator[tuple[Chunk, Chosen]]:
        """The rows and their equations, a chunk at a time. What is odd in them is logged."""
        cases = read_cases(
            data,
            self.study.encoding,
            aliases=self.chosen_aliases(aliases),
            site_column=self.site_column,
            keep=[keep] if isinstance(keep, str) else list(dict.fromkeys(keep)),
            # An exposure is known beforehand, and a follow-up time is not.
            extra=self.family.columns(self.study.target)[1:] * self.family.has_shared_level,
            quantities={c.term for c in self.equation.coefficients if not 0 <= c.average <= 1},
        )
        places: list[int] = []
        notes = RowNotes(self.study.encoding, self.ranges)
        for chunk in cases:
            notes.check(chunk.values)
            if self.site_column is None:
                yield chunk, 0
                continue
            if len(places) < len(chunk.site_names):
                places += map(self.place, chunk.site_names[len(places) :])
                by_code = np.array(places)
            chosen = by_code[chunk.site_codes]
            codes, counts = np.unique(chunk.site_codes[chosen == 0], return_counts=True)
            names = (chunk.site_names[code] for code in codes)
            notes.unseen.update(dict(zip(names, counts.tolist(), strict=True)))
            yield chunk, chosen
        for note in (*cases.notes, *notes):
            log.warning("%s", note)

    def chosen_aliases(self, given: GivenAliases) -> Aliases:
        """The far values that training found are part of the model, whoever's table this is."""
        if given is None:
            return self.aliases
        return Aliases.given(given, "aliases").model_copy(update={"far": self.aliases.far})

    def require_intervals(self) -> None:
        if all(equation.covariance is None for equation in self._equations):
            raise FedmtlError(
                f"this model from the method {self.study.method.name} has no intervals; the "
                "method fusion gives them"
            )

    def checked_times(self, at: float | Sequence[float]) -> list[float]:
        """The times at which risks are asked for, if the model can give any."""
        times = np.atleast_1d(at).tolist()
        if not times:
            return []
        if self.family.has_shared_level:
            raise FedmtlError(
                f"only a model of the time to an event has risks by a given time, and this one is "
                f"a {self.family.words.model}"
            )
        if not all(isinstance(time, int | float) and 0 < time < inf for time in times):
            raise FedmtlError(f"a time must be a number above 0, in the units of the target: {at}")
        if not any(equation.baseline for equation in self._equations):
            cause = "the site has seen no event" if self.site else "each site keeps its own at home"
            raise FedmtlError(
                f"this model has no baseline hazard, because {cause}, so it gives hazard ratios "
                "and no risks; for those, use the model of a site that has seen events"
            )
        return list(dict.fromkeys(times))

    @property
    def _equations(self) -> list[Equation]:
        return [self.equation, *self.sites.values()]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {match_key(site): place for place, site in enumerate(self.sites, start=1)}


def load_model(path: str | PathLike[str]) -> Model:
    """Read a `model.json`, or the one in a folder that `join`, `simulate` or `serve` wrote."""
    file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise FedmtlError(
            f"there is no model at {file}; give the --out folder of a finished `join` or "
            "`simulate`, or a finished study's results folder"
        )
    return Model.load_json(file, "a model")
