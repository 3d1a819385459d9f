"""The keys of a camera file, and the checking of their names and types."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from snapcube.errors import SnapcubeError

FORMAT = 1
_MAX_BYTES = 2**22

Settings = dict[str, Any]
_WHOLE = ((int,), "a whole number")
_NUMBER = ((int, float), "a number")
_WORD = ((str,), "a word in quotes")
_LIST = ((list,), "a list in square brackets")
_LIST_OR_FILE = ((list, str), "a list in square brackets, or a file's name in quotes")
_KEYS: dict[str, dict[str, tuple[tuple[type, ...], str]]] = {
    "": {
        "format": _WHOLE,
        "kind": _WORD,
        "mask": _LIST_OR_FILE,
        "full_scale": _NUMBER,
        "size": _LIST,
        "filters": _LIST_OR_FILE,
        "step": _NUMBER,
        "shifts": _LIST_OR_FILE,
        "direction": _WORD,
        "bands": _WHOLE,
        "wavelengths": _LIST_OR_FILE,
        "sensitivity": _LIST_OR_FILE,
        "noise": ((dict,), "a table that starts with the line [noise]"),
        "sensor": ((dict,), "a table that starts with the line [sensor]"),
    },
    "noise": {"shot_bits": _NUMBER, "read": _NUMBER, "bit_depth": _WHOLE},
    "sensor": {
        "crop": _LIST,
        "dark": ((int, float, str), "a number, or a file's name in quotes"),
        "saturation": _NUMBER,
        "bad_pixels": ((str,), "a file's name in quotes"),
    },
}


def read_settings(path: Path) -> Settings:
    """A camera file's values, under keys that are known and in lower case."""
    if path.stat().st_size > _MAX_BYTES:
        raise SnapcubeError(f"is too large for a camera file: the limit is {_MAX_BYTES:,} bytes")
    try:
        typed = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SnapcubeError("is not a camera file, which is TOML text in UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SnapcubeError(
            f"is not valid TOML: {error}; words go in quotes, decimals have a point, and paths have forward slashes"
        ) from error
    version = next((value for key, value in typed.items() if key.lower() == "format"), FORMAT)
    if version != FORMAT:
        raise SnapcubeError(f"has format = {version!r}, but this version of snapcube reads format {FORMAT}")
    settings = _checked(typed, "")
    for key, example in (("kind", '"cassi" or "filter-array"'), ("mask", '"mask.png"')):
        if key not in settings:
            raise SnapcubeError(f"has no {key}; add a line such as {key} = {example}")
    return settings


def plain(word: str, joint: str) -> str:
    """A word in lower case, with one kind of joint between its parts."""
    return re.sub(r"[-_ ]+", joint, word.strip().lower())


def _checked(typed: Settings, table: str) -> Settings:
    settings: Settings = {}
    for spelling, value in typed.items():
        key = plain(spelling, "_")
        if key not in _KEYS[table]:
            raise SnapcubeError(f"unknown key {spelling!r}{table and f' under [{table}]'}; {_advice(key, table)}")
        if key in settings:
            raise SnapcubeError(f"{key} is given twice")
        types, wanted = _KEYS[table][key]
        if int in types and type(value) is float and value.is_integer():
            value = int(value)
        if type(value) not in types:
            raise SnapcubeError(f"{key} must be {wanted}, not {value!r:.40}")
        settings[key] = _checked(value, key) if isinstance(value, dict) else value
    return settings


def _advice(key: str, table: str) -> str:
    homes = {name: home for home, keys in _KEYS.items() for name in keys}
    for match in get_close_matches(key, homes, 1):
        place = f"under [{homes[match]}]" if homes[match] else f"above [{table}]"
        if match == key:
            return f"it belongs {place}"
        return f"did you mean {match!r}{'' if homes[match] == table else f', {place}'}?"
    return f"the keys are {', '.join(_KEYS[table])}"
