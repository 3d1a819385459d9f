"""Spectral resolution from the frame: regressing what a method left unexplained on the colours that it found.

A subspace method finds 8 smooth spectra's share of each pixel. Finer structure, such as a lamp's peaks or a dye's edge,
is too faint to measure in one place, but it recurs wherever the same colour does. So the cube is B c + R X: each
regressor in R, a map that follows from c, has a spectrum in X. The mask is much the same everywhere, so the normal
equations are separable,

    (R^T T R) X K = R^T P

where T is each cell's weight, P its back-projected residual, and K the Gram matrix of the spectra's patterns.
`patterns` finds T, P and K. `basis` solves for an ordinary frame, and `materials` for one with narrow features.
No weights depend on anything here.
"""
