import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from snapcube.physics import maps

shapes = st.tuples(st.integers(1, 2), st.integers(1, 8), st.integers(1, 5), st.integers(1, 5))


@given(shapes)
def test_quick_arithmetic_equals_the_obvious_calls(shape):
    coarse, fine = torch.rand(shape), torch.rand(*shape[:2], 4 * shape[2], 4 * shape[3])
    frame, kernel = fine[:, :1, :, 1:], torch.rand(5, 5)
    same = torch.testing.assert_close
    same(maps.enlarge(coarse), F.interpolate(coarse, scale_factor=4, mode="bilinear"))
    same(maps.shrink(fine), F.avg_pool2d(fine, 4))
    same(maps.box(fine, 5), F.avg_pool2d(F.pad(fine, (2, 2, 2, 2), mode="replicate"), 5, 1))
    same(maps.correlate(frame, kernel), F.conv2d(frame, kernel[None, None], padding=2))
    same(maps.dot(fine, fine + 1), (fine * (fine + 1)).sum(1, keepdim=True))
    matrix = torch.rand(3, shape[1])
    for part in fine, fine[..., 1:]:
        same(maps.mix(matrix, part), torch.einsum("oi,bihw->bohw", matrix, part))
    same(maps.outer(fine[:, :1], coarse[..., :1, :1]), fine[:, :1] * coarse[..., :1, :1])
    same(maps.add_scaled(fine + 1, fine, coarse[..., :1, :1]), fine + 1 + fine * coarse[..., :1, :1])
    neighbours = fine.roll(1, 2) + fine.roll(-1, 2) + fine.roll(1, 3) + fine.roll(-1, 3)
    same(maps.high_pass(fine)[..., 1:-1, 1:-1], (fine - neighbours / 4)[..., 1:-1, 1:-1])


def test_inpainting_keeps_what_is_known_and_fills_the_rest_from_it():
    image, weight = torch.linspace(1, 2, 37).expand(1, 1, 21, 37), torch.ones(1, 1, 21, 37)
    weight[..., :3, :] = weight[..., 8:17, 10:20] = 0
    filled = maps.inpaint(image * weight, weight)
    torch.testing.assert_close(filled * weight, image * weight)
    torch.testing.assert_close(filled, image, atol=0.12, rtol=0)


@given(shapes)
def test_elimination_solves_positive_definite_systems(shape):
    batch, size, count, cells = shape
    torch.manual_seed(0)
    roots, sides = torch.randn(batch, cells, size, size), torch.randn(batch, cells, size, count)
    matrices = roots @ roots.mT + torch.eye(size)
    solved = maps.solve(matrices.movedim(1, 3), sides.movedim(1, 3)).movedim(3, 1)
    torch.testing.assert_close(solved, torch.linalg.solve(matrices, sides))
