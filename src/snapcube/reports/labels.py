"""Short labels that tell cubes apart, however long or alike their names are."""

import re
from collections import Counter
from collections.abc import Sequence

_WIDTH = 22  # characters
_HEAD = 9  # of those, before a cut: names tend to differ near their ends
_WORD = re.compile(r"((?:[^\W_]|(?<=\d)\.(?=\d))+)")  # letters and digits; a decimal point does not end a word
_GAP = re.compile(r"[\W_]*…[\W_]*")


def short_labels(names: Sequence[str]) -> list[str]:
    """Drop the most widely shared words from long names, then their middles. Number the labels if two still agree.

    >>> short_labels(["truth", "scene01_reconstruction_fast.mat", "scene01_reconstruction_tv.mat"])
    ['truth', 'fast', 'tv']
    """
    uses = Counter(word for name in names for word in set(_WORD.findall(name)))
    labels = [_rarest_words(" ".join(name.split()), uses) for name in names]
    if len(set(map(_cut, labels))) < len(labels):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    return list(map(_cut, labels))


def _rarest_words(name: str, uses: Counter[str]) -> str:
    for count in sorted({uses[word] for word in _WORD.findall(name)}, reverse=True)[:-1]:
        if len(name) > _WIDTH:
            parts = ("…" if uses[part] == count else part for part in _WORD.split(name))
            name = _GAP.sub("…", "".join(parts)).strip("…")
    return name


def _cut(label: str) -> str:
    return label if len(label) <= _WIDTH else f"{label[:_HEAD]}…{label[_HEAD + 1 - _WIDTH :]}"
