"""The base of everything that is read from a TOML or JSON file, and how such a file is read."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json

from fedmtl_common.errors import FedmtlError


class Settings(BaseModel):
    """Frozen and strict about keys, so a misspelt one is an error rather than a default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, content: Any, source: object) -> Self:
        """Validate `content`, blaming `source` (a file, say) for each fault by its key."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            faults = "; ".join(_explain(fault, content) for fault in error.errors())
            raise FedmtlError(f"{source}: {faults}") from None

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise FedmtlError(f"{path} is not valid TOML in UTF-8: {error}") from None
        return cls.parse(content, path)

    @classmethod
    def load_json(cls, path: Path, what: str) -> Self:
        """Read a file that fedmtl wrote. `what` says what it should be: "an invite", say."""
        try:
            content = from_json(path.read_bytes())
        except ValueError:
            raise FedmtlError(f"{path} is not {what}, or it is damaged") from None
        return cls.parse(content, f"{path} cannot be read as {what}")


def _explain(fault: Any, content: Any) -> str:
    """One fault as `key: reason`, with an entry of a list called by its name where it has one."""
    keys = []
    for key in fault["loc"]:
        if isinstance(content, dict):
            content = content.get(key, content)
        elif isinstance(content, list) and isinstance(key, int):
            content = content[key]
            key = content.get("name", key + 1) if isinstance(content, dict) else key + 1
        keys.append(str(key))
    reason = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        reason = "no such setting; check its spelling"
    elif fault["type"] == "literal_error" and keys[-1:] == ["format"]:
        reason = "this version of fedmtl does not know that format; upgrade fedmtl"
    return f"{'.'.join(keys)}: {reason}" if keys else str(reason)
