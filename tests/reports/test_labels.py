import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapcube.reports.labels import short_labels


@pytest.mark.parametrize(
    "labels",
    [
        {"a_fast.mat": "a_fast.mat", "a_tv.mat": "a_tv.mat"},
        {f"experiment_{m}_scene01_reconstruction.mat": m for m in ("fast", "tv")},
        {f"runs/lr{a}/long_name/seed{b}/cube.mat": f"lr{a}…seed{b}" for a in (0.1, 0.3) for b in (1, 2, 3)},
        {"scene01_reconstruction.mat": "scene01_r…truction.mat", "scene01_reconstruction_tv.mat": "tv"},
        {20 * "a" + f"{n}" + 20 * "a": f"{n}: aaaaaa…aaaaaaaaaaaa" for n in (1, 2)},
        {"a b": "1: a b", "a  b": "2: a b"},
    ],
)
def test_labels_keep_what_differs(labels):
    assert short_labels(list(labels)) == list(labels.values())


@given(st.lists(st.lists(st.sampled_from(["reconstruction", "1", "_", ".", " ", "…", "é", "1: "])).map("".join)))
def test_labels_are_short_and_distinct(names):
    labels = short_labels(names)
    assert len(set(labels)) == len(names)
    assert all(len(label) <= 22 for label in labels)
