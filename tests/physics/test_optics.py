import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from snapcube.physics.kinds.cassi import Cassi
from snapcube.physics.kinds.filter_array import FilterArray
from snapcube.physics.spectra import band_positions, smooth_basis


@st.composite
def scenes(draw, steps=(0, 1, 2, 3, 0.6, 1.75)):
    """Optics of any size, band count and step, with one mask or one per band, and a batch of cubes for them."""
    rows, columns, bands = draw(st.integers(1, 7)), draw(st.integers(1, 19)), draw(st.integers(1, 9))
    step, generator = draw(st.sampled_from(steps)), torch.Generator().manual_seed(draw(st.integers(0, 99)))
    mask = torch.rand(1, draw(st.sampled_from([1, bands])), rows, columns, generator=generator)
    kind = Cassi if step else draw(st.sampled_from([Cassi, FilterArray]))
    return kind(mask, tuple(step * band for band in range(bands))), torch.rand(
        2, bands, rows, columns, generator=generator
    )


@given(scenes())
def test_forward_is_the_plain_sum(scene):
    optics, cubes = scene
    light = (optics.mask * cubes).numpy()
    expected = np.zeros((2, 1, light.shape[2], light.shape[3] + optics.spread + 1))
    for index, band, row, column in np.ndindex(light.shape):
        part, whole = math.modf(optics.shifts[band])
        expected[index, 0, row, column + int(whole)] += (1 - part) * light[index, band, row, column]
        expected[index, 0, row, column + int(whole) + 1] += part * light[index, band, row, column]
    np.testing.assert_allclose(optics.forward(cubes), expected[..., :-1], atol=1e-5)


@given(scenes(), st.booleans())
def test_adjoint_identity(scene, in_subspace):
    operator, cubes = scene
    if in_subspace:
        operator, cubes = operator.on(torch.rand(operator.bands, 3)), torch.rand(2, 3, *cubes.shape[2:])
    frames = torch.rand_like(operator.forward(cubes))
    torch.testing.assert_close(
        (operator.forward(cubes) * frames).sum(), (cubes * operator.adjoint(frames)).sum(), rtol=1e-4, atol=0
    )


@given(scenes())
def test_subspace_optics_equal_the_optics_of_the_expanded_cube(scene):
    optics, cubes = scene
    basis, coefficients = torch.rand(optics.bands, 3), torch.rand(2, 3, *cubes.shape[2:])
    expected = optics.forward(torch.einsum("bk,nkhw->nbhw", basis, coefficients))
    torch.testing.assert_close(optics.on(basis).forward(coefficients), expected)


@given(scenes(steps=(0, 1, 2, 3)))
def test_gram_is_the_whole_of_a_a_transposed_for_whole_shifts(scene):
    optics, cubes = scene
    frames = torch.rand_like(optics.forward(cubes))
    torch.testing.assert_close(optics.forward(optics.adjoint(frames)), optics.gram * frames)


@given(scenes(steps=(0.6, 1.75)))
def test_gram_bounds_a_a_transposed_for_fractional_shifts(scene):
    optics, cubes = scene
    frames = torch.randn_like(optics.forward(cubes))
    assert optics.adjoint(frames).square().sum() <= (optics.gram * frames.square()).sum() * 1.0001


@pytest.mark.parametrize("bands", [3, 8, 31, 200])
def test_basis_is_orthonormal_and_starts_flat(bands):
    basis = smooth_basis(band_positions(None, bands), 8)
    torch.testing.assert_close(basis.T @ basis / bands, torch.diag((torch.arange(8) < bands).float()))
    torch.testing.assert_close(basis[:, 0], torch.ones(bands))


def test_preconditioned_steps_fit_a_cassi_frame_sooner_than_plain_ones():
    torch.manual_seed(0)
    optics = Cassi(torch.rand(1, 1, 4, 96).round(), tuple(range(0, 40, 2)))
    basis = smooth_basis(band_positions(None, 20), 6) / 20
    projection, preconditioner = optics.on(basis), optics.preconditioner(basis)
    frame = projection.forward(torch.randn(1, 6, 4, 96))

    def misfit(precondition):
        estimate = torch.zeros(1, 6, 4, 96)
        for _ in range(15):
            estimate += projection.adjoint(precondition(frame - projection.forward(estimate)))
        return (frame - projection.forward(estimate)).norm()

    assert (
        misfit(lambda residual: preconditioner(residual, 1e-4))
        < misfit(lambda residual: residual / preconditioner.power.max()) / 2
    )
