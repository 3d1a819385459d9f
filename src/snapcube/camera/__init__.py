"""A user's camera: what it is made of, and its file."""

from snapcube.camera.camera import Camera

__all__ = ["Camera"]
