"""Drafting a study from what is known of its columns, and what its lead has chosen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fedmtl.drafting.choices import Choices, among
from fedmtl.drafting.codes import without
from fedmtl.drafting.dictionary import is_dictionary, profile_dictionary
from fedmtl.drafting.features import guess_feature
from fedmtl.drafting.guess import Guess, option
from fedmtl.drafting.hints import count_hints, status_columns
from fedmtl.drafting.outcome import guess_outcome
from fedmtl.drafting.profile import Profile
from fedmtl.drafting.quantities import with_codes
from fedmtl.drafting.samples import profile_samples
from fedmtl.drafting.shapes import shaped
from fedmtl_client.decoding.aliases import NO_ALIASES, Aliases
from fedmtl_client.decoding.eligibility import ineligible_codes
from fedmtl_client.decoding.faults import TableError, listed
from fedmtl_client.sources.opening import Source
from fedmtl_common.study.columns import match_key
from fedmtl_common.study.study import Study


@dataclass(frozen=True)
class Draft:
    study: Study
    notes: tuple[str, ...]
    """Each guess that a person should check, with the flag that changes it."""
    comments: dict[str, str]
    """By column, for the study file. Sites read that file, so these hold no rare value."""


def draft_study(
    samples: Sequence[Source],
    target: str,
    *,
    private: bool = True,
    aliases: Aliases = NO_ALIASES,
    **chosen: Any,
) -> Draft:
    """A study that fits sample tables, or one data dictionary. The keywords are `Choices`.

    A `private` draft is for others to read: it holds no rare value.
    """
    choices = Choices(target, **chosen)
    if private and len(samples) == 1 and is_dictionary(samples[0], target, aliases):
        profiles = profile_dictionary(samples[0], choices, aliases)
    else:
        profiles = profile_samples(samples, choices, aliases)
    _require_known(choices.roles, profiles)
    outcome = guess_outcome(profiles, choices, private=private)
    statuses, hints = _other_outcomes(profiles, outcome, choices)
    choices = replace(choices, ignore=[*choices.ignore, *statuses])
    design, notes = draft_design(profiles, choices, hints, private=private, vetted=False)
    method = {"name": choices.method} if isinstance(choices.method, str) else choices.method
    content = {"title": choices.title, "target": outcome.settings, "weight": choices.weight}
    study = Study.parse(content | design | {"method": method}, "the study")
    comments = {profile.name: profile.comment for profile in profiles.values()}
    return Draft(study, (*outcome.notes, *notes), comments)


def _other_outcomes(
    profiles: Mapping[str, Profile], outcome: Guess, choices: Choices
) -> tuple[list[str], list[str]]:
    """The columns that would give a follow-up time's end away, and notes on what else it may be."""
    assert outcome.settings is not None
    target = profiles[match_key(outcome.settings["name"])]
    if outcome.settings["type"] != "number" or choices.told_type(target.name):
        return [], []
    decided = set(map(match_key, [*choices.ignore, *choices.roles]))
    others = {k: p for k, p in profiles.items() if k not in decided and not choices.told_type(k)}
    statuses = status_columns(target, others)
    return list(statuses), list(statuses.values() or count_hints(target, others))


def draft_design(
    profiles: Mapping[str, Profile],
    choices: Choices,
    earlier: Sequence[str] = (),
    *,
    private: bool,
    vetted: bool,
) -> tuple[dict[str, Any], list[str]]:
    """The study's features, interactions, eligibility and person; and the notes on them."""
    pairs = choices.pairs(profiles)
    paired = [name for pair in pairs for name in pair]
    modelled = [*choices.curve, *choices.log, *paired]
    typed = [*choices.categories, *choices.numbers, *choices.missing]
    criteria = [criterion.column for criterion in choices.criteria]
    _require_known([*choices.ignore, *typed, *modelled, *criteria], profiles)
    samples = dict.fromkeys(sample for each in profiles.values() for sample in each.lengths)
    unused = set(map(match_key, [*choices.ignore, *choices.roles]))
    candidates = {key: profile for key, profile in profiles.items() if key not in unused}
    notes, features = [*earlier, *_unmet_levels(profiles, choices)], {}
    if added := [profile.name for profile in candidates.values() if profile.bookkeeping]:
        notes.append(
            f"Left out {listed(added)}, which the exporting program adds. To keep one, name it "
            "with --number or --category."
        )
    for key, profile in candidates.items():
        if not profile.bookkeeping:
            guess = _feature(profile, choices, private=private, vetted=vetted)
            notes += guess.notes
            if guess.settings is not None:
                features[key] = shaped(guess.settings, profile, choices, paired, len(candidates))
                notes += _cautions(profile, samples) if private else ()
    if not features:
        raise TableError(" ".join(["no column is left to use as a feature.", *notes]))
    if lost := [name for name in modelled if match_key(name) not in features]:
        cause = f"{listed(lost)} is not a feature, so it has no curve, logarithm or interaction."
        raise TableError(" ".join([cause, *(note for note in notes if repr(lost[0]) in note)]))
    between = [[features[match_key(name)]["name"] for name in pair] for pair in pairs]
    design = {
        "features": list(features.values()),
        "interactions": [{"between": pair} for pair in between],
        "flexible": choices.flexible,
        "include": choices.criteria,
        "person": choices.person,
    }
    return design, notes


def _feature(profile: Profile, choices: Choices, *, private: bool, vetted: bool) -> Guess:
    name = profile.name
    # Numbers that are to have a curve or a logarithm are no codes, and no identifiers.
    quantity = profile.numbers and among(name, [*choices.curve, *choices.log])
    told = choices.told_type(name) or ("number" if quantity else None)
    missing = choices.missing_codes(name)
    guess = guess_feature(without(profile, missing), told, private=private, vetted=vetted)
    if guess.settings is None:
        return guess
    settings = profile.declared(guess.settings, missing)
    if settings["type"] == "category":
        return Guess(settings, guess.notes)
    coded = with_codes(profile, settings, private=private, logged=among(name, choices.log))
    assert coded.settings is not None
    notes = [*guess.notes, *coded.notes]
    if unfit := ineligible_codes(name, coded.settings["codes"], choices.criteria):
        notes.append(
            f"Rows in which {name!r} is {listed(unfit)} are not eligible. If such a value is a "
            "real number, make it one of the bounds of --include."
        )
    return Guess(coded.settings, notes)


def _require_known(names: Sequence[str], profiles: Mapping[str, Profile]) -> None:
    if unknown := [name for name in names if match_key(name) not in profiles]:
        known = listed(profile.name for profile in profiles.values())
        raise TableError(f"there is no column {listed(unknown)}; the columns are {known}.")


def _unmet_levels(profiles: Mapping[str, Profile], choices: Choices) -> Iterator[str]:
    """A misspelt level would leave its rows out in silence."""
    for criterion in choices.criteria:
        profile = profiles[match_key(criterion.column)]
        known = [*profile.values, *profile.labels.values()]
        unmet = [level for level in criterion.levels if not among(level, known)]
        if known and unmet and len(criterion.levels) > 1:
            yield f"No row has {profile.name} = {listed(unmet)}. Check the spelling."


def _cautions(profile: Profile, samples: Collection[str]) -> Iterator[str]:
    name = profile.name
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
    if lacking := [sample for sample in samples if sample not in profile.lengths]:
        yield (
            f"{name!r} is not in {', '.join(lacking)}. A site without it must list it as absent "
            f"in an aliases file. To leave it out, use {option('--ignore', name)}."
        )
