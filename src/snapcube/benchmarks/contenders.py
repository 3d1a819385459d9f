"""The methods that a benchmark compares."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from snapcube.methods.catalogue import is_custom
from snapcube.methods.weights import stored_method


class Contender(NamedTuple):
    label: str
    method: str
    weights: Path | None = None


def contenders(methods: Sequence[str], weights: Sequence[Path]) -> list[Contender]:
    """One for each method and each weights file. A class of the user's runs with the weights that are for it."""
    classes, trained = list(filter(is_custom, methods)), []
    for path in weights:
        stored = stored_method(path)
        named = [name for name in classes if name == stored] or classes
        method = named[0] if is_custom(stored) and len(named) == 1 else "auto"
        clash = sum(other.name == path.name for other in weights) > 1
        trained.append(Contender(str(path) if clash else path.name, method, path))
    taken = {contender.method for contender in trained if is_custom(contender.method)}
    return [*(Contender(name, name) for name in methods if name not in taken), *trained]
