"""Dataclasses of settings, filled from a file's values and checked against their annotations."""

import re
import tomllib
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from snapcube.errors import SnapcubeError

Settings = TypeVar("Settings")

_MAX_BYTES = 2**22
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a word or a file's name in quotes",
    list: "a list in square brackets",
}


class Between(NamedTuple):
    """Marks a number's range: `Annotated[int, Between(1, 8)]`."""

    least: float
    most: float


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise SnapcubeError(f"is too large for a TOML file: the limit is {_MAX_BYTES:,} bytes")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SnapcubeError("is not TOML text in UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SnapcubeError(
            f"is not valid TOML: {error}; words go in quotes, decimals have a point, and paths have forward slashes"
        ) from error


def plain(word: str, joint: str) -> str:
    """A word in lower case, with one kind of joint between its parts."""
    return re.sub(r"[-_ ]+", joint, word.strip().lower())


def configured(kind: type[Settings], values: dict[str, Any], table: str = "", root: type | None = None) -> Settings:
    """Keys may be in any letter case. A field that is itself a dataclass is a table, and `root` holds the tables."""
    hints, root, checked = get_type_hints(kind, include_extras=True), root or kind, {}
    for spelling, value in values.items():
        key = plain(spelling, "_")
        if key not in hints:
            raise SnapcubeError(f"unknown key {spelling!r}{table and f' under [{table}]'}; {_advice(key, table, root)}")
        if key in checked:
            raise SnapcubeError(f"{key} is given twice")
        checked[key] = _checked(key, hints[key], value, root)
    return kind(**checked)


def _checked(key: str, hint: Any, value: Any, root: type) -> Any:
    if get_origin(hint) is Literal:
        if value in get_args(hint):
            return value
        raise SnapcubeError(f"{key} must be one of {', '.join(get_args(hint))}, not {value!r:.40}")
    hint, bounds = get_args(hint) if get_origin(hint) is Annotated else (hint, None)
    types = _types(hint)
    if type(value) is dict and is_dataclass(types[0]):
        return configured(types[0], value, key, root)
    value = int(value) if type(value) is float and value.is_integer() else value
    fits = type(value) in types or (type(value) is int and float in types)
    if fits and (value is None or not bounds or bounds.least <= value <= bounds.most):
        return value
    words = (_WORDS.get(one, f"a table that starts with the line [{key}]") for one in types if one is not type(None))
    limits = f" from {bounds.least:g} to {bounds.most:g}" if bounds else ""
    raise SnapcubeError(f"{key} must be {', or '.join(words)}{limits}, not {value!r:.40}")


def _types(hint: Any) -> list[type]:
    return [get_origin(one) or one for one in (get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint])]


def _advice(key: str, table: str, root: type) -> str:
    tables = {"": get_type_hints(root)}
    tables |= {name: get_type_hints(one) for name, hint in tables[""].items() if is_dataclass(one := _types(hint)[0])}
    homes = {name: home for home, keys in tables.items() for name in keys}
    for match in get_close_matches(key, homes, 1):
        place = f"under [{homes[match]}]" if homes[match] else f"above [{table}]"
        if match == key:
            return f"it belongs {place}"
        return f"did you mean {match!r}{'' if homes[match] == table else f', {place}'}?"
    return f"the keys are {', '.join(tables[table])}"
