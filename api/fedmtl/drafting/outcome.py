"""Which kind of outcome a study has, and the columns that make it up."""

import re
from collections.abc import Callable, Mapping, Sequence

from fedmtl.drafting.categories import truth_levels
from fedmtl.drafting.choices import Choices
from fedmtl.drafting.codes import outcome_codes, without
from fedmtl.drafting.guess import Guess, in_order, option
from fedmtl.drafting.profile import Profile
from fedmtl.drafting.quantities import as_number, other_texts, refusals
from fedmtl.drafting.target import guess_target, nothing_happened
from fedmtl_client.decoding.faults import TableError, listed
from fedmtl_client.decoding.spelling import TRUTH, level_key, readings
from fedmtl_common.study.columns import match_key

_HAPPENED = re.compile(r"dead|death|died|deceased|expired|event|fail|relaps|recur|progress")
_NAMES_CENSORING = re.compile(r"(^|\W)(cens|cnsr|alive|living|survived)")


def guess_outcome(profiles: Mapping[str, Profile], choices: Choices, *, private: bool) -> Guess:
    """The whole of the study's target."""
    assert choices.target is not None
    profile = profiles[match_key(choices.target)]
    if profile.lengths and not profile.lengths.total() and choices.include:
        raise TableError(f"no row is eligible: none has {' and '.join(choices.include)}.")
    if profile.stated.get("type") in ("date", "text"):
        raise TableError(f"the target {profile.name!r} must be a number or have two classes.")
    if not choices.event:
        return _column(profile, choices, choices.positive, _target, private=private)
    time = _column(profile, choices, (), _time, private=private)
    status = profiles[match_key(choices.event)]
    event = _column(status, choices, choices.positive, _event, private=private)
    settings = {**(time.settings or {}), "event": event.settings}
    return Guess(settings, [*event.notes, *time.notes])


def _column(
    profile: Profile,
    choices: Choices,
    positive: Sequence[str],
    guess_kind: Callable[[Profile, Choices, bool], Guess],
    *,
    private: bool,
) -> Guess:
    """One column of the outcome, judged by what is left once its codes are set aside."""
    name, missing = profile.name, choices.missing_codes(profile.name)
    profile = without(profile, missing)
    codes = [] if choices.told_type(name) else outcome_codes(profile, missing, positive, private)
    rest = without(profile, codes)
    guess = guess_kind(rest, choices, private)
    settings, notes = rest.declared(guess.settings, [*missing, *codes]), [*guess.notes]
    if "positive" not in settings:
        notes += refusals(rest, list(other_texts(rest, settings)))
    if codes:
        notes.append(
            f"In {name!r}, {listed(codes)} {'are' if codes[1:] else 'is'} taken as "
            f'"not recorded", so those rows are left out. To keep them, use '
            f"{option('--number', name)}."
        )
    return Guess(settings, notes)


def _target(profile: Profile, choices: Choices, private: bool) -> Guess:
    if choices.count or choices.exposure:
        if choices.positive:
            raise TableError("a count has no classes, so --positive cannot go with --count.")
        own = {"type": "count", "exposure": choices.exposure}
        return Guess(_quantity(profile, "a count") | own)
    if choices.told_type(profile.name) == "number" and not choices.positive:
        return as_number(profile) or Guess({})
    return guess_target(profile, choices.positive, private=private)


def _time(profile: Profile, choices: Choices, private: bool) -> Guess:
    own = {"type": "survival", "entry": choices.entry}
    return Guess(_quantity(profile, "a follow-up time") | own)


def _quantity(profile: Profile, what: str) -> dict[str, object]:
    if not (guess := as_number(profile)):
        raise TableError(f"the target {profile.name!r} must be {what}, and it holds no numbers.")
    return guess.settings or {}


def _event(profile: Profile, choices: Choices, private: bool) -> Guess:
    guess = guess_target(profile, choices.positive or [_event_value(profile)], private=private)
    if choices.positive or not guess.settings:
        return guess
    positive, negative = guess.settings["positive"], guess.settings["negative"]
    note = (
        f"The event is {profile.name} = {listed(map(profile.meaning, positive))}, and "
        f"{listed(map(profile.meaning, negative))} is censored. "
        f"For the reverse, use {option('--positive', *negative)}."
    )
    return Guess(guess.settings, [note, *guess.notes])


def _sign_of_event(word: str) -> int:
    """A failure is what did not happen in an examination, and what did in a follow-up."""
    if nothing_happened(word) and not word.startswith("fail"):
        return -1
    return bool(_HAPPENED.search(word))


def _event_value(profile: Profile) -> str:
    """Which of a status's two values is the event. The wrong one would invert every effect."""
    values = truth_levels(profile) or in_order(profile.values)
    if len(values) == 2:
        words = [level_key(profile.meaning(value)) for value in values]
        if all(readings(word) or word in TRUTH for word in words):
            # Under such a name, 1 is the event in some tables and its absence in others.
            if not _NAMES_CENSORING.search(match_key(profile.name)):
                return values[TRUTH.get(words[1]) != 0]
        elif len(set(signs := list(map(_sign_of_event, words)))) == 2:
            return values[signs[1] > signs[0]]
    raise TableError(
        f"the status {profile.name!r} holds {listed(values) or 'nothing'}. Name the values that "
        "are the event with --positive VALUE; the others count as censored."
    )
