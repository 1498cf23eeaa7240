"""A column as a number or a date, and those of its values that are no point on the line."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from fedmtl.drafting.guess import FEW_VALUES, FEWEST_TO_COPY, MOST_CODES, Guess, in_order, option
from fedmtl.drafting.profile import Profile
from fedmtl_client.decoding.dates import date_readings, written
from fedmtl_client.decoding.far import Tally
from fedmtl_client.decoding.faults import listed
from fedmtl_client.decoding.spelling import code_key, limit_of, readings, unit_of
from fedmtl_common.study.columns import MAX_LEVELS, match_key

NO_ANSWER = re.compile(
    r"refus|declin|don'?t know|unknown|missing|inapplicable|no answer|^(n/?a|dk)$"
    r"|not (known|asked|applicable|recorded|answered|done|stated|ascertained)"
)
_UNIT = re.compile(r"[^\d+]+|[^\W\d]+[23]|[^\d+/-].*/.*[a-zA-Z][23]?")
"""Digits are part of one only as in `m2` or `x10^9/L`."""
_MOST_TEXTS = 20


def as_number(profile: Profile) -> Guess | None:
    """The column as a quantity, if it has only a little text beside its numbers and their unit."""
    if profile.stated.get("type") == "number":
        return Guess({})
    unit = _unit(profile)
    measured = Counter({text: n for text, n in profile.words.items() if readings(text, unit)})
    texts = profile.words - measured
    distinct, rows = len(profile.numbers) + len(measured), profile.number_rows + measured.total()
    varied = distinct > MOST_CODES or distinct > max(rows / 2, 2)
    few_texts = len(texts) <= min(distinct / 2, _MOST_TEXTS)
    few_rows = rows > 4 * texts.total() and len(texts) <= MAX_LEVELS
    slips = few_rows and texts.total() < FEWEST_TO_COPY
    if (varied and few_texts) or (distinct > FEW_VALUES and few_rows) or slips:
        return Guess({"unit": unit} if unit else {})
    return None


def _unit(profile: Profile) -> str | None:
    """What follows most of the column's numbers. A few doses such as `10 mg` are levels."""
    units = [unit_of(text) for text in profile.words]
    keys = Counter(match_key(unit) for unit in units if _UNIT.fullmatch(unit))
    for key, values in keys.most_common(1):
        many = values + len(profile.numbers) > min(FEW_VALUES, profile.words.total() / 2)
        if (many and values > max(2, 0.8 * keys.total())) or key == "%":
            return next(unit for unit in units if match_key(unit) == key)
    return None


def with_codes(
    profile: Profile, settings: Mapping[str, Any], *, private: bool, logged: bool
) -> Guess:
    """Code or real, such a value has a term of its own. A private draft lists no rare one."""
    texts = other_texts(profile, settings)
    spelt = {code_key(text): text for text, _ in reversed(texts.most_common())}
    rows: Counter[str] = Counter()
    for text in texts:
        rows[spelt[code_key(text)]] += texts[text]
    # A lone text with digits, such as 1.2.3, is a number gone wrong, for its site to correct.
    meant = [t for t in rows if rows[t] >= FEWEST_TO_COPY or limit_of(t) or not re.search(r"\d", t)]
    far = dict(far_values(profile, settings, logged=logged))
    rows.update(far)
    found = [*far, *sorted(meant, key=lambda text: (-rows[text], text))[:_MOST_TEXTS]]
    labelled = [
        code for code, label in profile.labels.items() if NO_ANSWER.search(match_key(label))
    ]
    labelled = [code for code in labelled if code not in settings["missing"]]
    codes = in_order({*labelled, *(t for t in found if not private or rows[t] >= FEWEST_TO_COPY)})
    notes = list(refusals(profile, [text for text in rows if text not in (*codes, *far)]))
    if codes:
        missing = option("--missing", f"{profile.name}={codes[0]}")
        notes.append(
            f"In {profile.name!r}, {listed(codes)} would be out of place on the line, so "
            f"{'each has' if codes[1:] else 'it has'} an effect of its own. To count one as "
            f'"not recorded", use {missing}.'
        )
    return Guess({**settings, "codes": codes}, notes)


def other_texts(profile: Profile, settings: Mapping[str, Any]) -> Counter[str]:
    def is_point(text: str) -> bool:
        dated = settings.get("type") == "date"
        return bool(date_readings(text) if dated else readings(text, settings.get("unit")))

    texts = profile.words if profile.lengths else {}
    return Counter({text: rows for text, rows in texts.items() if not is_point(text)})


def refusals(profile: Profile, texts: list[str]) -> Iterator[str]:
    if texts:
        yield f"{profile.name!r} is taken as a quantity, so {listed(texts)} in it will be refused."


def far_values(
    profile: Profile, settings: Mapping[str, Any], *, logged: bool
) -> Iterator[tuple[str, int]]:
    if len(profile.numbers) + len(profile.texts) > 2:
        for value, rows in Tally().add(profile.points(settings)).far(logged=logged).items():
            yield written(value, settings["type"]), rows
