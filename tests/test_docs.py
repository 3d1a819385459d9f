"""The manual's examples run as written, in the folder that the demo makes."""

import re
import shlex
from pathlib import Path

import pytest

from snapcube.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "-o", str(folder)])
    return folder


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/reconstruction.md"])
def test_examples(page, demo_folder, command, monkeypatch):
    monkeypatch.chdir(demo_folder)
    text = (ROOT / page).read_text(encoding="utf-8")
    programs = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    lines = re.findall(r"^snapcube (.*)", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.MULTILINE)
    assert programs or lines
    for program in programs:
        exec(program, {})
    for line in lines:
        assert command(*shlex.split(line, comments=True))[0] == 0, line
