"""The `fast` network: stages that alternate between the physics and a small two-resolution CNN."""
