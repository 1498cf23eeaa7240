"""Drafting a study from sample tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from fedmtl_client.tables.aliases import NO_ALIASES, Aliases, entry
from fedmtl_client.tables.cautions import suspected_codes
from fedmtl_client.tables.faults import TableError, listed
from fedmtl_client.tables.guesses import Guess, as_category, as_number, guess_feature, option
from fedmtl_client.tables.outcome import guess_target
from fedmtl_client.tables.profile import Profile, profile_samples
from fedmtl_client.tables.sources import Source, is_file
from fedmtl_common.columns import match_key
from fedmtl_common.study import Study


@dataclass(frozen=True)
class Draft:
    study: Study
    notes: tuple[str, ...]
    """Each guess that a person should check, with the flag that changes it."""
    comments: dict[str, str]
    """By column, for the study file. Sites read that file, so these tell nothing of the sample."""


def draft_study(
    samples: Sequence[Source],
    target: str,
    *,
    ignore: Sequence[str] = (),
    site_column: str | None = None,
    method: str | Mapping[str, Any] = "fusion",
    categories: Sequence[str] = (),
    numbers: Sequence[str] = (),
    positive: Sequence[str] = (),
    missing: Mapping[str, Sequence[str]] = MappingProxyType({}),
    weight: str | None = None,
    private: bool = True,
    aliases: Aliases = NO_ALIASES,
) -> Draft:
    """A study that fits the samples. `method` is a name, or the whole of the study's `method`.

    A `private` draft is for others to read: it holds no rare value, and takes a few small whole
    numbers as codes. `numbers` and `categories` name columns whose type is not to be guessed.
    """
    codes = aliases.missing | {name: tuple(each) for name, each in missing.items()}
    aliases = aliases.model_copy(update={"missing": codes})
    roles = [target, *filter(None, (site_column, weight))]
    if len(set(map(match_key, roles))) < len(roles):
        raise TableError("the target, the site column and the weight must be different columns.")
    profiles = profile_samples(samples, roles, [*ignore, *roles[1:]], aliases)
    _require_known([*ignore, *categories, *numbers, *missing], profiles)
    if match_key(target) in map(match_key, ignore):
        raise TableError(f"the target {target!r} cannot also be ignored.")
    forced = {match_key(name): as_category for name in categories}
    as_numbers = set(map(match_key, numbers))
    unused = set(map(match_key, [*ignore, *roles[1:]]))
    guesses = {}
    for key, profile in profiles.items():
        if key in as_numbers:
            guesses[key] = as_number(profile) or Guess({})
        elif key == match_key(target):
            guesses[key] = guess_target(profile, positive, private=private)
        elif key in forced:
            guesses[key] = as_category(profile, private=private)
        elif key not in unused:
            from_file = any(map(is_file, samples))
            guesses[key] = guess_feature(profile, private=private, from_file=from_file)
    notes, comments, columns = [], {}, {}
    for key, guess in guesses.items():
        profile = profiles[key]
        notes += guess.notes
        if guess.settings is None:
            continue
        declared = entry(missing, profile.name, ())
        columns[key] = {"name": profile.name, "missing": declared, **guess.settings}
        if private:
            suspects = {} if "type" in guess.settings else _suspects(profile)
            notes += _cautions(profile, suspects, len(samples))
            if suspects:
                shown = ", ".join(f'"{code}"' for code in suspects)
                comments[profile.name] = f'If {shown} means "not recorded": missing = [{shown}]'
    outcome = columns.pop(match_key(target))
    return Draft(assemble(outcome, columns.values(), method, weight, notes), tuple(notes), comments)


def assemble(
    target: Mapping[str, Any],
    features: Collection[Mapping[str, Any]],
    method: str | Mapping[str, Any],
    weight: str | None,
    notes: Sequence[str],
) -> Study:
    if not features:
        raise TableError(" ".join(["no column is left to use as a feature.", *notes]))
    options = {"name": method} if isinstance(method, str) else method
    content = {"target": target, "features": list(features), "method": options, "weight": weight}
    return Study.parse(content, "the study")


def _require_known(names: Sequence[str], profiles: Mapping[str, Profile]) -> None:
    if unknown := [name for name in names if match_key(name) not in profiles]:
        known = listed(profile.name for profile in profiles.values())
        raise TableError(f"there is no column {listed(unknown)}; the columns are {known}.")


def _suspects(profile: Profile) -> dict[int, float]:
    return suspected_codes(np.concatenate(list(profile.starts.values()) or [np.empty(0)]))


def _cautions(profile: Profile, suspects: Mapping[int, float], samples: int) -> Iterator[str]:
    name = profile.name
    for code, share in suspects.items():
        yield (
            f"{name!r} is {code} in {share:.1%} of the rows, far from its other values. If that "
            f'means "not recorded", use {option("--missing", f"{name}={code}")}.'
        )
    sparse = [
        f"{1 - profile.recorded[sample] / length:.0%} of {sample}"
        for sample, length in profile.lengths.items()
        if profile.recorded[sample] < length / 2
    ]
    if sparse:
        yield (
            f"{name!r} is missing in {', '.join(sparse)}. Those rows are kept, but say little "
            f"about its effect. To leave it out, use {option('--ignore', name)}."
        )
    if 0 < len(profile.lengths) < samples and len(profile.starts) > 1:
        yield f"{name!r} is only in {', '.join(profile.lengths)}."
