import pytest
import torch

from snapcube.methods.catalogue import build_network


@pytest.mark.parametrize("kind", ["cassi", "filter-array"])
def test_a_network_that_grows_and_shrinks_again_is_as_it_was(kind):
    network = build_network("fast", kind, 28, {"stages": 2})
    for weight in network.conditioning.parameters():
        torch.nn.init.normal_(weight)
    larger = network.grown({"stages": 4})
    smaller = larger.grown({"stages": 2})
    assert (len(larger.stages), larger.config.stages, smaller.config) == (4, 4, network.config)
    torch.testing.assert_close(smaller.state_dict(), network.state_dict())
