"""From a camera and its frames to cubes: the choice of method, tiles, devices, streams and export."""
