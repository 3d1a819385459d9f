"""Hyperspectral cubes from snapshot spectral cameras."""
