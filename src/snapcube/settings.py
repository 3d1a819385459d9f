"""Dataclasses of settings, filled from a file's values and checked against their annotations."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from snapcube.errors import SnapcubeError

Settings = TypeVar("Settings")


class Between(NamedTuple):
    """Marks a number's range: `Annotated[int, Between(1, 8)]`."""

    least: float
    most: float


def configured(kind: type[Settings], values: dict[str, Any]) -> Settings:
    hints = get_type_hints(kind, include_extras=True)
    for key, value in values.items():
        if key not in hints:
            close = get_close_matches(key.lower(), hints, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(hints)}"
            raise SnapcubeError(f"unknown key {key!r}; {advice}")
        if wanted := _unmet(hints[key], value):
            raise SnapcubeError(f"{key} must be {wanted}, not {value!r:.40}")
    return kind(**values)


def _unmet(hint: Any, value: Any) -> str | None:
    """What the annotation asks for, if the value is not that."""
    if get_origin(hint) is Literal:
        return None if value in get_args(hint) else f"one of {', '.join(get_args(hint))}"
    if get_origin(hint) is not Annotated:
        return None if isinstance(value, get_origin(hint) or hint) else "true or false" if hint is bool else "a table"
    number, (least, most) = get_args(hint)
    types = get_args(number) or (number,)
    if (type(value) in types or type(value) is int) and (value is None or least <= value <= most):
        return None
    return f"a {'whole ' * (int in types)}number from {least:g} to {most:g}"
