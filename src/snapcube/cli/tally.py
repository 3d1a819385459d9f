"""What `reconstruct` says of the frames' troubles."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from snapcube import Reconstructor
    from snapcube.camera.side import SideFit


@dataclass
class Tally:
    frames: int = 0
    clipped: int = 0
    dropped: int = 0
    refitted: int = 0  # frames that departed from the camera file
    sides: "list[SideFit]" = field(default_factory=list)

    def add(self, reconstructor: "Reconstructor") -> None:
        """After each frame."""
        assert reconstructor.defects
        self.frames += 1
        self.clipped += int(reconstructor.defects.clipped.sum())
        self.dropped += int(reconstructor.defects.dropped.sum())
        self.refitted += reconstructor.rig.kernel is not None
        self.sides += filter(None, [reconstructor.side])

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
        if self.sides:
            used = sum(side.used for side in self.sides) / len(self.sides)
            names = {side.encoding for side in self.sides}
            typer.echo(f"the side picture, read as {' or '.join(sorted(names))}, had a say in {used:.0%} of the pixels")
        if any(side.registered for side in self.sides):
            typer.echo("its place was searched for; `snapcube camera check --side -o` stores it, which saves time")
