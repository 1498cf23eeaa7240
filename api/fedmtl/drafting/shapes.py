"""Logarithms, curves and interactions, put onto the drafted features."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedmtl.drafting.choices import Choices, among
from fedmtl.drafting.knots import (
    FEWEST_KNOTS,
    centre_between,
    knots_from,
    knots_within,
    usual_value,
)
from fedmtl.drafting.profile import Profile
from fedmtl_client.decoding.faults import TableError


def shaped(
    settings: Mapping[str, Any],
    profile: Profile,
    choices: Choices,
    paired: Sequence[str],
    columns: int,
) -> dict[str, Any]:
    """A feature's settings, with the shape that was chosen for it and the knots that this needs.

    `columns` is how many features there may be.
    """
    name, kind = profile.name, settings.get("type", "number")
    log, curve = among(name, choices.log), among(name, choices.curve)
    if (log and kind != "number") or (curve and kind == "category"):
        flag = "--log" if log else "--curve"
        raise TableError(f"{flag} needs a number, and {name!r} is a {kind}.")
    needed = curve or among(name, paired)
    if kind == "category" or not (needed or choices.flexible):
        return {**settings, "log": log}
    values, curved = profile.points(settings), curve or choices.flexible
    columns = columns if choices.flexible and not curve else max(len(choices.curve), 1)
    values = values[values > 0] if log else values
    knots = knots_from(values, curved=curved, positive=log, columns=columns)
    if profile.span and not knots:
        knots = knots_within(*profile.span, curved=curved, positive=log)
    if needed and not knots:
        raise TableError(
            f"a curve or an interaction needs the usual range of {name!r}. Give a sample in which "
            "it varies, or a data dictionary with its range."
        )
    if curve and len(knots) < FEWEST_KNOTS:
        raise TableError(
            f"{name!r} has too few distinct values for a curve. To give each an effect of its "
            "own, use --category in place of --curve."
        )
    centre = usual_value(values) if len(knots) > 2 else None
    if len(knots) == 2 and among(name, paired):
        # Its partner's effect is reported at the centre, which must not be an end of the range.
        centre = centre_between(knots, values, positive=log)
    return {**settings, "log": log, "curve": curve, "knots": knots, "centre": centre}
