"""Options and habits that commands share."""

import os
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from snapcube.errors import SnapcubeError

if TYPE_CHECKING:
    from rich.progress import Progress

CameraFile = Annotated[Path, typer.Option("--camera", help="The camera's TOML file.")]
Method = Annotated[str, typer.Option(help="auto, fast, best, s2mlp, tv, gap-tv or twist.")]
WeightsFile = Annotated[Path | None, typer.Option("--weights", help="Weights of your own (.safetensors).")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Protocol = Annotated[Literal["float", "uint8", "mst"], typer.Option(help="Which of the field's ways to score.")]
Steps = Annotated[int | None, typer.Option(help="Train for this many steps.")]
Minutes = Annotated[float | None, typer.Option(help="Train for this long.")]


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


def protect(outputs: Iterable[Path], inputs: Iterable[str | Path | None]) -> None:
    """Refuse to write over a file that is being read."""
    from snapcube.files import split_key

    read = {split_key(source)[0].resolve() for source in inputs if source}
    for output in outputs:
        if output.resolve() in read:
            raise SnapcubeError(f"{output}: is also an input, and would be lost; choose another output")
