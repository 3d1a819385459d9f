"""Improving a cube with a side camera's picture of the same scene. Only this package needs OpenCV."""
