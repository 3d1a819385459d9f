import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from snapcube.benchmarks.cost import parameters
from snapcube.methods.catalogue import build_network
from snapcube.methods.networks.s2mlp.blocks import CycleFC, WindowAttention
from snapcube.physics.kinds.cassi import Cassi
from snapcube.physics.measurement import Measurement, exposure_of


@given(st.integers(1, 13), st.sampled_from([1, 3, 4, 11]), st.booleans(), st.integers(1, 7), st.integers(1, 7))
def test_cycle_fc_equals_a_per_pixel_loop(channels, step, vertical, rows, columns):
    layer, features = CycleFC(channels, step, vertical), torch.randn(1, channels, rows, columns)
    expected = torch.zeros(channels, rows, columns) + layer.linear.bias[:, None, None]
    for channel, row, column in np.ndindex(channels, rows, columns):
        offset = channel % step - step // 2
        y, x = (row + offset, column) if vertical else (row, column + offset)
        if 0 <= y < rows and 0 <= x < columns:
            expected[:, row, column] += layer.linear.weight[:, channel, 0, 0] * features[0, channel, y, x]
    torch.testing.assert_close(layer.linear(layer.shifted(features))[0], expected)


@pytest.mark.parametrize(("shifted", "reach"), [(False, slice(8, 16)), (True, slice(4, 12))])
def test_window_attention_mixes_exactly_one_window(shifted, reach):
    features = torch.randn(1, 8, 19, 21, requires_grad=True)
    WindowAttention(8, shifted)(features)[0, :, 9, 10].sum().backward()
    expected = torch.zeros(19, 21, dtype=torch.bool)
    expected[reach, reach] = True
    assert torch.equal(features.grad[0].abs().sum(0) > 0, expected)


@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_parameters_are_within_a_tenth_of_the_papers(kind):
    assert parameters(build_network("s2mlp", kind, 28, {})) == pytest.approx(0.31e6, rel=0.1)


def test_loss_is_dual_domain_with_deep_supervision():
    network = build_network("s2mlp", "cassi", 4, {"channels": 8})
    optics, truth = Cassi(torch.rand(1, 1, 6, 7).round(), (0, 2, 4, 6)), torch.rand(2, 4, 6, 7)
    frame = optics.forward(truth)
    measurement = Measurement(frame, torch.zeros(1), None, exposure_of(frame))
    outputs = []
    for head in (*network.early_heads, network.head):
        head.register_forward_hook(lambda head, inputs, output: outputs.append((head, output)))
    loss = network.loss(network.prepare(optics, optics), measurement, truth)

    expected = 0
    for head, output in outputs:
        cube = output * measurement.exposure  # the network's scaling, for 4 bands and a mask of at most 1
        both = (cube - truth).square().mean() + ((frame - optics.forward(cube)) * 2 / 4).square().mean()
        expected += both if head is network.head else 0.2 * both
    assert len(outputs) == 3
    torch.testing.assert_close(loss, expected)
