"""Codes for "not recorded". An outcome has no term to give one, so its rows must be left out."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from fedmtl.drafting.choices import among
from fedmtl.drafting.guess import FEWEST_TO_COPY
from fedmtl.drafting.profile import Profile
from fedmtl.drafting.quantities import NO_ANSWER, as_number, far_values
from fedmtl_client.decoding.spelling import readings
from fedmtl_common.study.columns import match_key

_NINES = re.compile(r"-9+|99+[789]")


def is_no_answer(meaning: str) -> bool:
    """Strictly, since "declined" and "died, cause unknown" can be outcomes."""
    key = match_key(meaning)
    return bool(NO_ANSWER.match(key)) and key != "declined"


def outcome_codes(
    profile: Profile, missing: Sequence[str], positive: Sequence[str], private: bool
) -> list[str]:
    """Those that are not yet listed as missing, and were not named as the outcome."""
    named = [*positive, *(part for text in positive for part in text.split(","))]
    known = [*profile.stated.get("missing", ()), *named]
    found = dict.fromkeys([*_labelled(profile), *_far(profile, missing, private=private)])
    return [
        code for code in found if not (among(code, known) or among(profile.meaning(code), named))
    ]


def _labelled(profile: Profile) -> list[str]:
    """Those that the source calls no answer, unless one is needed as a class."""
    codes = [code for code, label in profile.labels.items() if is_no_answer(label)]
    enough = profile.stated.get("type") == "number" or len(profile.values.keys() - codes) > 1
    return codes if enough else []


def _far(profile: Profile, missing: Sequence[str], *, private: bool) -> list[str]:
    """999, -9 and the like, where they are far from the other values."""
    quantity = as_number(profile)
    unit = quantity.settings.get("unit") if quantity and quantity.settings else None
    far = far_values(profile, {"type": "number", "unit": unit, "missing": missing}, logged=False)
    return [t for t, rows in far if _NINES.fullmatch(t) and (rows >= FEWEST_TO_COPY or not private)]


def without(profile: Profile, codes: Collection[str]) -> Profile:
    """The column as if these values had been blank, and had no labels."""
    if not codes:
        return profile
    gone = [number for code in codes if (number := readings(code).get(".")) is not None]
    return replace(
        profile,
        labels={code: label for code, label in profile.labels.items() if not among(code, codes)},
        number_rows=profile.number_rows - sum(profile.numbers[number] for number in gone),
        numbers=Counter({x: rows for x, rows in profile.numbers.items() if x not in gone}),
        written=Counter({key: rows for key, rows in profile.written.items() if key[1] not in gone}),
        texts=Counter({t: rows for t, rows in profile.texts.items() if not among(t, codes)}),
        starts={sample: each[~np.isin(each, gone)] for sample, each in profile.starts.items()},
    )
