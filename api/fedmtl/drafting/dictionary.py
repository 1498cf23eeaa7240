"""Drafting a study from a data dictionary: a table with one row for each column."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fedmtl.drafting.choices import Choices, among
from fedmtl.drafting.exports import from_redcap
from fedmtl.drafting.guess import FEWEST_TO_COPY
from fedmtl.drafting.profile import LONGEST_LABEL, Profile
from fedmtl.drafting.quantities import NO_ANSWER
from fedmtl_client.decoding.aliases import Aliases
from fedmtl_client.decoding.dates import date_readings
from fedmtl_client.decoding.faults import TableError
from fedmtl_client.decoding.numbers import LARGEST_VALUE
from fedmtl_client.decoding.spelling import readings
from fedmtl_client.sources.cells import text_of
from fedmtl_client.sources.opening import Source, open_sheet
from fedmtl_client.sources.sheet import records
from fedmtl_common.study.columns import match_key


def _by_word(meanings: Mapping[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split("|")}


_FIELDS = _by_word(
    {
        "name": "name|column|columns|column name|variable|variable name|field|field name|feature"
        "|variable / field name",
        "type": "type|types|data type|datatype|kind|field type|variable type",
        "levels": "levels|level|values|allowed values|categories|choices|codes"
        "|choices, calculations, or slider labels",
        "unit": "unit|units",
        "missing": "missing|missing codes|missing values|missing code",
        "range": "range|valid range",
        "min": "min|minimum|text validation min",
        "max": "max|maximum|text validation max",
        "reference": "reference|reference level|baseline",
        "label": "label|field label",
        "description": "description|meaning",
        "notes": "notes|field note",
        "validation": "text validation type or show slider number",
        "identifier": "identifier?",
    }
)
_TYPES = _by_word(
    {
        "number": "number|numeric|numerical|continuous|integer|int|float|double|real|decimal|count",
        "category": "category|categorical|factor|nominal|ordinal|enum|code|radio|dropdown",
        "binary": "binary|boolean|bool|logical|yesno|yes/no|truefalse",
        "date": "date|datetime|timestamp",
        "text": "text|string|str|character|free text|notes|id|identifier|ignore",
    }
)
_CODED = re.compile(r"([\w.+-]+)\s*(?:=|[:,](?!\d))\s*(\S.*)")
_NEXT_CODE = re.compile(r",(?=\s*[\w.+-]+\s*=)")
_RANGE = re.compile(r"\[?\s*(-?\d[\d.]*?)\s*(?:\.\.|to|[-–,;:|])\s*(-?\d[\d.]*)\s*]?")


def _fields(row: Sequence[str]) -> dict[str, int]:
    keys = [match_key(name) for name in row]
    return {_FIELDS[key]: at for at, key in reversed(list(enumerate(keys))) if key in _FIELDS}


def _score(row: Sequence[str]) -> float:
    return len(_fields(row)) or 0.5 * any(row)


def is_dictionary(source: Source, target: str, aliases: Aliases) -> bool:
    """Whether a table has a dictionary's headings, and the target is not one of its columns."""
    key = match_key(target)

    def score(row: Sequence[str]) -> float:
        return 2 if {"name", "type"} <= _fields(row).keys() else key in map(match_key, row)

    with open_sheet(source, lambda row: score(row) or 0.5 * any(row), aliases) as sheet:
        return score(sheet.header) == 2 and key not in map(match_key, sheet.header)


def profile_dictionary(source: Source, choices: Choices, aliases: Aliases) -> dict[str, Profile]:
    """By match key, as for samples."""
    profiles = {}
    for key, each in _entries(source, aliases).items():
        profiles[key] = profile = Profile(each["name"], comment=_comment(each))
        if not among(key, [*choices.ignore, *choices.unprofiled]):
            profile.stated = _settings(each, choices)
            profile.labels = dict(_meanings(each.get("levels", "")))
            profile.span = _span(each, profile.stated)
            profile.texts.update(dict.fromkeys(profile.stated["levels"], FEWEST_TO_COPY))
    return profiles


def _entries(source: Source, aliases: Aliases) -> dict[str, dict[str, str]]:
    """By match key. Rows that repeat a name, or give none, add their levels to that column."""
    entries: dict[str, dict[str, str]] = {}
    with open_sheet(source, _score, aliases) as sheet:
        fields = _fields(sheet.header)
        key = ""
        for row, cells in records(sheet.blocks):
            each = {field: text_of(cells[at]) for field, at in fields.items()}
            redcap = "validation" in fields
            for column in from_redcap(each, first=not entries) if redcap else [each]:
                key = match_key(column["name"]) or key
                if key in entries:
                    more = [entries[key].get("levels"), column.get("levels")]
                    entries[key]["levels"] = "\n".join(filter(None, more))
                else:
                    entries[key] = column | {"place": f"{sheet.name}, row {row}"}
    return entries


def _items(text: str) -> list[str]:
    separator = next((mark for mark in "\n|;," if mark in text), "\n")
    # In `1 = yes, daily, 2 = no`, a comma may be part of a meaning.
    coded = separator == "," and _NEXT_CODE.match(f",{text}")
    items = _NEXT_CODE.split(text) if coded else text.split(separator)
    return [item.strip() for item in items if item.strip()]


def _values(text: str) -> list[str]:
    """The values as a table holds them: of `1 = mild` or `1, mild`, the code."""
    return [code for code, _ in _meanings(text)] or _items(text)


def _meanings(text: str) -> list[tuple[str, str]]:
    """Each code with its meaning, if all the levels are written so."""
    coded = [_CODED.fullmatch(item) for item in _items(text)]
    return [(each[1], each[2]) for each in coded if each] if all(coded) else []


def _label(entry: Mapping[str, str]) -> str | None:
    texts = (entry.get("label"), entry.get("description"))
    return next((text for text in texts if text and len(text) <= LONGEST_LABEL), None)


def _comment(entry: Mapping[str, str]) -> str:
    """All that is said of a column and is not its label."""
    texts = (entry.get(field) for field in ("label", "description", "notes"))
    return "; ".join(text for text in texts if text and text != _label(entry))


def _settings(entry: Mapping[str, str], choices: Choices) -> dict[str, Any]:
    kind, listed = _TYPES.get(match_key(entry["type"])), entry.get("levels", "")
    if kind is None:
        raise TableError(
            f"{entry['place']}: the type {entry['type']!r} is not known. Use number, category, "
            "binary, date or text."
        )
    missing = [code for item in _items(entry.get("missing", "")) for code in _values(item)]
    missing += choices.missing_codes(entry["name"])
    levels = [level for level in _values(listed) if not among(level, missing)]
    settings: dict[str, Any] = {
        "label": _label(entry),
        "unit": entry.get("unit") or None,
        "missing": missing,
        "levels": levels,
    }
    named = [code for code, label in _meanings(listed) if not NO_ANSWER.search(match_key(label))]
    told = choices.told_type(entry["name"])
    if kind == "date" or (kind == "text" and not levels and not told):
        return settings | {"type": kind}
    if told == "number" or (kind == "number" and not told and _is_scale(named, entry)):
        return settings | {"type": "number", "range": _range(entry)}
    if kind == "binary":
        levels = levels or ["0", "1"]
    if len(levels) < 2:
        raise TableError(f"{entry['place']}: list the levels of {entry['name']!r}, as in a|b|c.")
    reference = entry.get("reference") or None
    return settings | {"type": "category", "levels": levels, "reference": reference}


def _is_scale(named: Sequence[str], entry: Mapping[str, str]) -> bool:
    """Whether a number stays one: it names at most one value, or just the ends of its range."""
    if len(named) != 2:
        return len(named) < 2
    ends = _range(entry) or [0, 0]
    return ends[1] - ends[0] > 1 and {readings(code).get(".") for code in named} == set(ends)


def _span(entry: Mapping[str, str], settings: Mapping[str, Any]) -> tuple[float, float] | None:
    if settings["type"] == "date":
        texts = (
            entry.get("range", "").split(" to ")
            if entry.get("range")
            else map(entry.get, ("min", "max"))
        )
        ends = [min(found.values()) for text in texts if (found := date_readings(text or ""))]
    else:
        ends = [end for end in settings.get("range") or () if abs(end) < LARGEST_VALUE]
    return (ends[0], ends[1]) if len(ends) == 2 else None


def _range(entry: Mapping[str, str]) -> list[float] | None:
    if text := entry.get("range"):
        if not (ends := _RANGE.fullmatch(text)):
            raise TableError(f"{entry['place']}: write the range {text!r} as in 0 to 120.")
        texts = [ends[1], ends[2]]
    elif entry.get("min") or entry.get("max"):
        texts = [entry.get("min") or "-1e40", entry.get("max") or "1e40"]
    else:
        return None
    found = [readings(text) for text in texts]
    if not all(found):
        raise TableError(f"{entry['place']}: the ends of the range must be numbers.")
    return [next(iter(each.values())) for each in found]
