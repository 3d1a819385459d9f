"""What `reconstruct` says of the frames' troubles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from snapcube import Reconstructor


@dataclass
class Tally:
    frames: int = 0
    clipped: int = 0
    dropped: int = 0
    refitted: int = 0  # frames that departed from the camera file

    def add(self, reconstructor: "Reconstructor") -> None:
        """After each frame."""
        assert reconstructor.defects
        self.frames += 1
        self.clipped += int(reconstructor.defects.clipped.sum())
        self.dropped += int(reconstructor.defects.dropped.sum())
        self.refitted += reconstructor.rig.kernel is not None

    def show(self) -> None:
        if self.clipped or self.dropped:
            over = f", over {self.frames} frames" if self.frames > 1 else ""
            typer.echo(f"{self.clipped} pixels clipped, {self.dropped} dropped as hot or bad{over}")
        if self.refitted:
            frames = f"{self.refitted} frames show" if self.refitted > 1 else "the frame shows"
            typer.echo(
                f"{frames} a softer or shifted mask, so the rig was fitted; "
                "`snapcube camera check -o` stores the fit, which saves time"
            )
