"""From the target's profile to its type and classes."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from fedmtl.drafting.categories import truth_levels
from fedmtl.drafting.codes import is_no_answer
from fedmtl.drafting.guess import FEWEST_TO_COPY, Guess, in_order, option
from fedmtl.drafting.profile import Profile
from fedmtl.drafting.quantities import as_number
from fedmtl_client.decoding.faults import TableError, listed
from fedmtl_client.decoding.spelling import TRUTH, level_key, readings
from fedmtl_common.study.columns import MAX_LEVELS, match_key

_MOST_GRADES = 6
_ROWS_TO_TELL = 30
_NOTHING_HAPPENED = frozenset(
    {"no", "not", "non", "none", "neg", "negative", "absent", "absence", "control", "healthy"}
    | {"normal", "benign", "alive", "fail", "failed", "failure", "without", "low", "-"}
    | {"censored", "censor", "living", "survived", "survivor", "ongoing", "lost", "false"}
)


def guess_target(profile: Profile, positive: Sequence[str], *, private: bool) -> Guess:
    coded = {level_key(label): value for value, label in profile.labels.items()}
    positive = [t if t in profile.values else coded.get(level_key(t), t) for t in positive]
    if bounded := _bounded(profile, positive):
        return bounded
    name, values = profile.name, profile.values
    if profile.stated.get("type") == "number" and not positive:
        return Guess({})
    if not values:
        raise TableError(f"the target {name!r} has no value in any row.")
    if positive:
        return _chosen(profile, positive, private=private)
    if pair := truth_levels(profile) or (len(values) == 2 and _negative_first(profile)):
        note = f"The outcome is {name} = {profile.meaning(pair[1])!r}. For the other, use "
        obvious = level_key(profile.meaning(pair[1])) in TRUTH
        return _classes(pair[1:], pair[:1], None if obvious else f"{note}{_positive(pair[:1])}.")
    if number := as_number(profile):
        return (private and _graded(profile)) or _coded(profile) or number
    if len(values) == 1:
        raise TableError(f"the target {name!r} has one value, {listed(values)}, and needs two.")
    raise TableError(
        f"the target {name!r} has more than two text values ({listed(in_order(values))}), and "
        "a model predicts a number or one of two classes. Name the values that count as the "
        f'outcome with --positive VALUE, and any that mean "not recorded" with '
        f"{option('--missing', f'{name}=VALUE')}; or choose another target."
    )


def _positive(values: Sequence[str]) -> str:
    return option("--positive", *values)


def _classes(positive: Sequence[str], negative: Sequence[str], note: str | None) -> Guess:
    settings = {"type": "binary", "positive": positive, "negative": negative}
    return Guess(settings, [note] if note else [])


def nothing_happened(text: str) -> bool:
    words = re.split(r"(?<=\w)[-:= ]+", match_key(text))
    words = words[1:] if words[0].isdigit() and words[1:] else words
    return words[0] in _NOTHING_HAPPENED or words[-1] in ("free", "censored", "living")


def _negative_first(profile: Profile) -> list[str]:
    values = in_order(profile.values)
    return sorted(values, key=lambda value: not nothing_happened(profile.meaning(value)))


def _chosen(profile: Profile, positive: Sequence[str], *, private: bool) -> Guess:
    values = profile.values
    if len(values) > MAX_LEVELS:
        raise TableError(
            f"the target {profile.name!r} has too many values to list. "
            "Give --positive a bound, such as '>0'."
        )
    if truths := truth_levels(profile):
        wanted = {TRUTH.get(level_key(text)) for text in positive}
        if wanted in ({0}, {1}):
            yes, no = truths[1:], truths[:1]
            return _classes(yes, no, None) if 1 in wanted else _classes(no, yes, None)
    keys = {level_key(each): each for text in positive for each in _spelt_out(text, values)}
    chosen = {level_key(text): text for text in values if level_key(text) in keys}
    negative = in_order(text for text in values if level_key(text) not in keys)
    if not (chosen and negative):
        raise TableError(
            f"--positive must name some but not all values of the target {profile.name!r}, "
            f"which are {listed(in_order(values))}."
        )
    unseen = [text for key, text in keys.items() if key not in chosen]
    advice = "The study keeps that for other sites"
    if not all(map(readings, unseen)):
        advice = "Check the spelling"
    note = f"No row has {profile.name} = {listed(unseen)}. {advice}." if unseen else None
    common = [text for text in negative if not private or values[text] >= FEWEST_TO_COPY]
    guess = _classes(list((keys | chosen).values()), common or ["other"], note)
    if unsure := [text for text in common if is_no_answer(profile.meaning(text))]:
        flag = option("--missing", f"{profile.name}={unsure[0]}")
        guess.notes.append(
            f"In {profile.name!r}, {listed(unsure)} counts as not having the outcome. To leave "
            f"those rows out, use {flag}."
        )
    if common == negative:
        return guess
    return Guess({**(guess.settings or {}), "other": (common or ["other"])[0]}, guess.notes)


def _spelt_out(text: str, values: Collection[str]) -> list[str]:
    """The values meant by `1,2`, unless that is itself a value."""
    if level_key(text) in map(level_key, values):
        return [text]
    return [part.strip() for part in text.split(",") if part.strip()]


def _bounded(profile: Profile, positive: Sequence[str]) -> Guess | None:
    """The target that `>0` or `>=6.5` means, unless that is itself a value."""
    values = profile.values
    keys = set(map(level_key, values))
    for text in positive:
        parts = re.fullmatch(r">(=?)(.+)", text.strip())
        if not (parts and (found := readings(parts[2]))) or level_key(text) in keys:
            continue
        if len(positive) > 1:
            raise TableError(f"--positive takes values or one bound, so give {text!r} alone.")
        if len(set(found.values())) > 1 and "," in text:
            raise TableError(f"write the bound {text!r} without its comma, which is in doubt.")
        quantity = as_number(profile) or Guess({})
        if values and quantity.settings == {} and not any(map(readings, values)):
            raise TableError(
                f"the bound {text!r} needs numbers, and the target {profile.name!r} holds "
                f"{listed(in_order(values))}. Give --positive the values that are the outcome."
            )
        bound = {"at_least" if parts[1] else "above": min(found.values(), key=abs)}
        return Guess({"type": "binary", **bound, **(quantity.settings or {})}, quantity.notes)
    return None


def _coded(profile: Profile) -> Guess | None:
    """The codes of a category may be in no order."""
    if profile.stated.get("type") != "category" and not (profile.labels and profile.is_category):
        return None
    note = (
        f"The target {profile.name!r} is a category, and its codes are taken as a quantity. For "
        "two classes, name the values that are the outcome with --positive VALUE."
    )
    return Guess({}, [note])


def _graded(profile: Profile) -> Guess | None:
    """A target of 0 and a few grades above it is often meant as "none" against "any"."""
    grades = sorted(profile.numbers)
    if not 2 < len(grades) <= _MOST_GRADES or grades != list(range(len(grades))):
        return None
    name, above = profile.name, [str(grade) for grade in range(1, len(grades))]
    starts = {sample: each for sample, each in profile.starts.items() if len(each) > _ROWS_TO_TELL}
    two_valued = [sample for sample, each in starts.items() if each.max() == 1]
    if two_valued and any(np.mean(each > 1) > 0.2 for each in starts.values()):
        note = (
            f"The target {name!r} runs from 0 to {above[-1]}, but only to 1 in "
            f"{', '.join(two_valued)}. So that it means the same everywhere, the outcome is "
            f"{name} > 0. To predict the number itself, use {option('--number', name)}."
        )
        return _classes(above, ["0"], note)
    note = (
        f"The target {name!r} runs from 0 to {above[-1]}, and is taken as a quantity, which "
        f"every site must grade alike. For the outcome {name} > 0, use {_positive(['>0'])}."
    )
    return Guess({}, [note])
