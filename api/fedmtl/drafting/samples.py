"""Reading sample tables into the profiles of their columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedmtl.drafting.choices import Choices
from fedmtl.drafting.exports import bookkeeping
from fedmtl.drafting.profile import LONGEST_LABEL, Profile
from fedmtl_client.decoding.aliases import NO_ALIASES, Aliases, entry
from fedmtl_client.decoding.decoders import Context
from fedmtl_client.decoding.eligibility import Eligibility
from fedmtl_client.decoding.matching import Wanted, require_unique
from fedmtl_client.decoding.numbers import NumberDecoder
from fedmtl_client.decoding.reader import surveyed_blocks
from fedmtl_client.decoding.spelling import level_key
from fedmtl_client.sources.opening import Source, open_sheet
from fedmtl_client.sources.sheet import Sheet, Stated
from fedmtl_common.study.columns import Column, match_key


class _Profiler(NumberDecoder):
    """The column may turn out to be a category, in which "Unknown" is a level like any other."""

    def take_labels(self, value_labels: Mapping[str, str]) -> None:
        labels = value_labels.items()
        super().take_labels(
            {c: text for c, text in labels if level_key(text) in self.missing_codes}
        )


def profile_samples(
    samples: Sequence[Source],
    choices: Choices,
    aliases: Aliases = NO_ALIASES,
    *,
    vetted: bool = False,
) -> dict[str, Profile]:
    """By match key, of the rows that a study would learn from. `vetted` columns were chosen."""
    names = [*aliases.missing, *choices.missing]
    codes = {
        name: (*entry(aliases.missing, name, ()), *choices.missing_codes(name)) for name in names
    }
    aliases = aliases.model_copy(update={"missing": codes})
    profiles: dict[str, Profile] = {}
    wanted = Wanted([*(each.column for each in choices.criteria), *choices.roles], aliases)
    for sample in samples:
        with open_sheet(sample, wanted.score, aliases) as sheet:
            positions = wanted.positions(sheet)
            names_at = dict(enumerate(map(wanted.translated, sheet.header)))
            names_at |= {positions[match_key(name)]: name for name in choices.roles}
            read = _to_read(sheet, names_at, choices, profiles, vetted=vetted)
            context = Context.of(sheet, aliases)
            eligibility = Eligibility(choices.criteria, (), positions, context)
            _read(sheet, read, positions.get(match_key(choices.target or "")), eligibility, context)
    return profiles


def _to_read(
    sheet: Sheet,
    names: dict[int, str],
    choices: Choices,
    profiles: dict[str, Profile],
    *,
    vetted: bool,
) -> dict[int, Profile]:
    """By position. Every column gets a profile, with what the source states of it."""
    asked = [*choices.roles, *choices.numbers, *choices.categories, *choices.curve, *choices.log]
    added = set() if vetted else bookkeeping(sheet.header) - set(map(match_key, asked))
    unread = {"", *added, *map(match_key, [*choices.ignore, *choices.unprofiled])}
    last = max((at for at, name in enumerate(sheet.header) if name), default=0)
    read = {}
    for at, name in names.items():
        if at <= last:
            profile = profiles.setdefault(key := match_key(name), Profile(name))
            profile.categorical |= choices.told_type(name) == "category"
            profile.leading |= at == 0
            profile.bookkeeping |= key in added
            _take_stated(profile, sheet.stated.get(at, Stated()))
            if key not in unread:
                read[at] = profile
    require_unique(sheet, {at: profile.name for at, profile in read.items()})
    return read


def _take_stated(profile: Profile, stated: Stated) -> None:
    profile.categorical |= stated.category
    profile.labels = dict(stated.value_labels) | profile.labels
    if label := (stated.label or "").strip():
        if len(label) > LONGEST_LABEL:
            profile.comment = label
        else:
            profile.stated.setdefault("label", label)


def _read(
    sheet: Sheet,
    profiles: dict[int, Profile],
    target: int | None,
    eligibility: Eligibility,
    context: Context,
) -> None:
    placed = [
        (_Profiler(Column.parse({"name": profiles[at].name}, sheet.name), context), at)
        for at in sorted(profiles, key=lambda at: at != target)
    ]
    for block in surveyed_blocks(sheet, [*eligibility.placed, *placed], context):
        block = eligibility.eligible(block)
        for decoder, at in placed:
            gaps = profiles[at].add(sheet.name, block.columns[at], decoder)
            if at == target and gaps.any():
                block = block.take(np.flatnonzero(~gaps))
