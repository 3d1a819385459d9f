"""Options and habits that commands share."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    from rich.progress import Progress

CameraFile = Annotated[Path, typer.Option("--camera", help="The camera's TOML file.")]
CameraOrToolbox = Annotated[
    Path | None, typer.Option("--camera", help="The camera's TOML file. Not needed for TSA_simu_data.")
]
Method = Annotated[str, typer.Option(help="auto, fast, best, s2mlp, tv, gap-tv, twist, or your own as mine:Net.")]
WeightsFile = Annotated[Path | None, typer.Option("--weights", help="Weights of your own (.safetensors).")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Protocol = Annotated[Literal["float", "uint8", "mst"], typer.Option(help="Which of the field's ways to score.")]
Steps = Annotated[int | None, typer.Option(help="Train for this many steps.")]
Minutes = Annotated[float | None, typer.Option(help="Train for this long.")]
ShotBits = Annotated[float | None, typer.Option(help="Shot noise: the brightest pixel holds 2^N electrons.")]
ReadNoise = Annotated[float, typer.Option(help="Gaussian noise, as a share of the frame's mean.")]
BitDepth = Annotated[int | None, typer.Option(help="Quantise to this many bits.")]
Seed = Annotated[int, typer.Option(help="Of the noise.")]
Format = Annotated[str, typer.Option("--format", help="Of the files written to a folder.")]
Force = Annotated[bool, typer.Option("--force", help="Replace files that are in the way, but never an input.")]


def output_option(text: str) -> typer.models.OptionInfo:
    return typer.Option("--output", "-o", help=text)


def process_share() -> tuple[int, int]:
    """Under `torchrun`, this process's number and how many there are."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def wait_for_other_processes() -> None:
    """`torchrun` stops all processes as soon as one fails, so none may exit before the rest are done."""
    if process_share()[1] > 1 and "MASTER_ADDR" in os.environ:
        from torch import distributed

        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        distributed.barrier()
        distributed.destroy_process_group()


def progress_bar() -> "Progress":
    """On standard error, and only on a terminal and for the first process."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal or process_share()[0] > 0)


def number_or_file(text: str | None) -> float | str | None:
    """A number, perhaps in percent or with a decimal comma, or else a file's name."""
    if text is None or not (match := re.fullmatch(r"(-?(?:\d+[.,]?\d*|\.\d+)) ?(%?)", text)):
        return text
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def is_folder(output: Path) -> bool:
    return output.is_dir() or not output.suffix


def suffix_of(extension: str) -> str:
    """For `--format`."""
    from snapcube.files.formats import CUBE_SUFFIXES

    if (suffix := f".{extension.lstrip('.')}").lower() not in (*CUBE_SUFFIXES, ".ome.tif"):
        raise SnapcubeError(f"--format {extension}: use one of {' '.join(CUBE_SUFFIXES)}")
    return suffix
