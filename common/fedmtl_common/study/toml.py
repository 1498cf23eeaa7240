"""A study as commented TOML, for a person to edit."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import tomlkit

from fedmtl_common.study.columns import Column, Target
from fedmtl_common.study.settings import Settings
from fedmtl_common.study.study import Options, Schedule, Study

_WIDTH = 100
_TOP = """\
Every site receives this file. Check it before you invite them: after a change to anything but the
title, the labels or the schedule, they must be invited again."""
_OPTIONAL = {
    "weight": ("A column of row weights: the inverse of each row's relative variance.", "COLUMN"),
    "person": ("A column that names the person, where one can have several rows.", "COLUMN"),
    "flexible": (
        "Curves for all numbers that have knots, and pairs, as the evidence allows.",
        True,
    ),
}
_TARGET = """\
What is predicted. Its type is "number", or "binary" with the values that count as the outcome
(positive) and those that do not (negative). In place of those lists, above = 0 or at_least = 6.5
classes every number by that bound. It can have a label and level_labels, as a feature can.
The type "count" may name a column as its exposure. The type "survival" is a follow-up time, with a
binary column under [target.event], and may name a column of entry times."""
_FEATURES = """\
What it is predicted from: one entry for each column, matched by name. An entry can have:
  label = "Chest pain"       what reports call it
  type = "number"            or "category", or "date"
  levels = ["a", "b"]        a category's values; any other is refused in training
  level_labels."a" = "mild"  what reports call a level; one line for each
  reference = "a"            the level that the others are compared with; by default the first
  other = "b"                the level that takes every value not listed
  unit = "mg/dl"             shown in reports
  missing = ["0", "-9"]      codes for "not recorded", beside ?, NA and an empty cell
  range = [0, 120]           a number outside it is refused
  codes = ["999", ">60"]     values that are no point on the line; each has an effect of its own
  log = true                 the number enters as its logarithm
  curve = true               its effect is a smooth curve, which needs knots
  knots = [20, 40, 60, 80]   rising values that span its usual range
  centre = 50                the usual value, from which its interactions measure it"""
_INTERACTIONS = """\
Pairs of features that act together. A number in a pair needs at least two knots.
  [[interactions]]
  between = ["age", "sex"]"""
_INCLUDE = """\
Which rows are eligible: those that meet every entry. An entry names any column, and has bounds
(at_least, above, at_most, below), or levels, or not_levels.
  [[include]]
  column = "age"
  at_least = 18"""
_METHOD = """\
The name is "fusion", "fusion-sealed", "fusion-paper" or "mocha", and each has its own options. To
change one from its default, remove the # before it."""
_SCHEDULE = {
    "quorum": "How many sites must share for the study to finish; at least 3.",
    "collect_seconds": "How long to wait for every invited site's upload.",
    "round_seconds": "How long to wait for the answers to one round.",
    "lost_seconds": "How long to wait for a site that stops answering, or to collect its model.",
}


def render_study(study: Study, comments: Mapping[str, str]) -> str:
    """Text that `Study.load` reads back as `study`, with `comments` above the columns so named."""
    top = [_setting("format", study.format), _setting("title", study.title)]
    for key, (meaning, example) in _OPTIONAL.items():
        value = getattr(study, key)
        top += [
            *_comment(meaning),
            _setting(key, value) if value else f"# {_setting(key, example)}",
        ]
    paragraphs = [
        _comment(_TOP),
        top,
        [*_comment(_TARGET), "[target]", *_column(study.target, comments)],
        _comment(_FEATURES),
        *(["[[features]]", *_column(feature, comments)] for feature in study.features),
        _comment(_INTERACTIONS),
        *(["[[interactions]]", *_changed(pair)] for pair in study.interactions),
        _comment(_INCLUDE),
        *(["[[include]]", *_changed(criterion)] for criterion in study.include),
        [*_comment(_METHOD), "[method]", *_method(study.method)],
        ["[schedule]", *_schedule(study.schedule)],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs) + "\n"


def _comment(text: str) -> Iterator[str]:
    for line in text.splitlines():
        printable = "".join(letter if letter.isprintable() else " " for letter in line)
        yield from textwrap.wrap(printable, _WIDTH, initial_indent="# ", subsequent_indent="# ")


def _setting(key: str, value: Any) -> str:
    item = tomlkit.item(value)
    if isinstance(value, list) and len(key) + len(item.as_string()) > _WIDTH:
        item.multiline(True)
    return f"{key} = {item.as_string()}"


def _column(column: Column, comments: Mapping[str, str]) -> Iterator[str]:
    yield from _comment(comments.get(column.name, ""))
    settings = column.model_dump(mode="json", include={"name", "type"})
    for key, value in (settings | column.model_dump(mode="json", exclude_defaults=True)).items():
        if key not in ("level_labels", "event"):
            yield _setting(key, value)
    for level, label in column.level_labels:
        yield _setting(f"level_labels.{tomlkit.item(level).as_string()}", label)
    if isinstance(column, Target) and column.event:
        yield from ("", "[target.event]", *_column(column.event, comments))


def _changed(part: Settings) -> Iterator[str]:
    for key, value in part.model_dump(exclude_defaults=True).items():
        yield _setting(key, list(value) if isinstance(value, tuple) else value)


def _method(options: Options) -> Iterator[str]:
    """Options at their defaults are comments, so that the name alone can be changed."""
    changed = {"name", *options.model_dump(exclude_defaults=True)}
    for key, value in options.model_dump(mode="json").items():
        yield from _comment(type(options).model_fields[key].description or "")
        line = f"{key} =" if value is None else _setting(key, value)
        yield line if key in changed else f"# {line}"


def _schedule(schedule: Schedule) -> Iterator[str]:
    for key, value in schedule.model_dump().items():
        yield from _comment(_SCHEDULE[key])
        yield _setting(key, value)
