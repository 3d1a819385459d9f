"""The spatial-spectral MLP, and the three blocks that the paper compares it with."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_HEADS = 4
_WINDOW = 8
_STRIP = 16384  # pixels whose widened features stay in a CPU's cache


def linear(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1)


class ChannelNorm(nn.LayerNorm):
    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ChannelGELU(nn.GELU):
    def forward(self, features: Tensor) -> Tensor:
        """PyTorch takes its quick kernel only if the last axis is the innermost in memory."""
        gelu = torch.ops.aten.gelu_ if torch.is_inference_mode_enabled() else super().forward
        return gelu(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class CycleFC(nn.Module):
    """A linear map that reads channel c at `(c mod step) - step // 2` pixels along one axis, and zero outside."""

    offsets: Tensor

    def __init__(self, channels: int, step: int, vertical: bool) -> None:
        super().__init__()
        self.linear = linear(channels, channels)
        shape = (step, 1) if vertical else (1, step)
        # The shift is a depthwise convolution with one 1 in each kernel.
        offsets = F.one_hot(torch.arange(channels) % step, step).float().view(channels, 1, *shape)
        self.register_buffer("offsets", offsets, persistent=False)
        self.padding = (shape[0] // 2, shape[1] // 2)

    def shifted(self, features: Tensor) -> Tensor:
        """What `linear` reads."""
        shifted = F.conv2d(features, self.offsets, padding=self.padding, groups=len(self.offsets))
        return shifted[..., : features.shape[2], : features.shape[3]]


class SpatialMLP(nn.Module):
    def __init__(self, channels: int, step: int) -> None:
        super().__init__()
        self.vertical = CycleFC(channels, step, vertical=True)
        self.pointwise = linear(channels, channels)
        self.horizontal = CycleFC(channels, step, vertical=False)
        self.merge = linear(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        """`merge` of the three branches' sum. All are linear, so it is folded into their weights."""
        layers, merge = (self.pointwise, self.vertical.linear, self.horizontal.linear), self.merge.weight.flatten(1)
        with torch.autocast(features.device.type, enabled=False):
            pointwise, vertical, horizontal = (torch.tensordot(merge, layer.weight, 1) for layer in layers)
            bias = F.linear(
                torch.stack([layer.get_parameter("bias") for layer in layers]).sum(0), merge, self.merge.bias
            )
        mixed = F.conv2d(features, pointwise, bias).add_(F.conv2d(self.vertical.shifted(features), vertical))
        return mixed.add_(F.conv2d(self.horizontal.shifted(features), horizontal))


class WindowAttention(nn.Module):
    """Swin's attention among the pixels of 8 x 8 windows, with a learned bias for each relative position."""

    def __init__(self, channels: int, shifted: bool) -> None:
        super().__init__()
        self.shift = _WINDOW // 2 * shifted
        self.project, self.merge = linear(channels, 3 * channels), linear(channels, channels)
        self.bias = nn.Parameter(torch.zeros(_HEADS, 2 * _WINDOW - 1, 2 * _WINDOW - 1))

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[2:]
        padding = (self.shift, -(columns + self.shift) % _WINDOW, self.shift, -(rows + self.shift) % _WINDOW)
        padded = F.pad(self.project(features), padding)
        # 3, batch, windows down, windows across, heads, pixels, channels
        windows = padded.unflatten(3, (-1, _WINDOW)).unflatten(2, (-1, _WINDOW)).unflatten(1, (3, _HEADS, -1))
        query, key, value = windows.permute(1, 0, 4, 6, 2, 5, 7, 3).flatten(5, 6)
        pixel = torch.arange(_WINDOW**2, device=features.device)
        down, across = pixel // _WINDOW, pixel % _WINDOW
        bias = self.bias[:, down[:, None] - down, across[:, None] - across]
        mixed = F.scaled_dot_product_attention(query, key, value, bias).unflatten(4, (_WINDOW, _WINDOW))
        image = mixed.permute(0, 3, 6, 1, 4, 2, 5).reshape(*features.shape[:2], *padded.shape[2:])
        return self.merge(image.narrow(2, self.shift, rows).narrow(3, self.shift, columns))


class SpectralAttention(nn.Module):
    """Attention among channels, each a token as large as the image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project, self.merge = linear(channels, 3 * channels), linear(channels, channels)
        self.temperature = nn.Parameter(torch.ones(_HEADS, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        query, key, value = self.project(features).flatten(2).unflatten(1, (3, _HEADS, -1)).unbind(1)
        similarity = F.normalize(query, dim=-1) @ F.normalize(key, dim=-1).mT
        return self.merge(((similarity * self.temperature).softmax(-1) @ value).reshape(features.shape))


class MixerBlock(nn.Module):
    """A mixer across pixels, then the spectral MLP: each after LayerNorm, and with a residual connection."""

    def __init__(self, channels: int, mixer: nn.Module) -> None:
        super().__init__()
        self.spatial = nn.Sequential(ChannelNorm(channels), mixer)
        self.spectral = nn.Sequential(
            ChannelNorm(channels), linear(channels, 4 * channels), ChannelGELU(), linear(4 * channels, channels)
        )

    def forward(self, features: Tensor) -> Tensor:
        features = self.spatial(features).add_(features)
        if not (features.is_cpu and torch.is_inference_mode_enabled()):
            return features + self.spectral(features)
        for strip in features.split(max(_STRIP // features.shape[3], 1), 2):
            strip += self.spectral(strip)
        return features


class ResBlock(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__(
            nn.Conv2d(channels, channels, 3, padding=1), nn.ReLU(), nn.Conv2d(channels, channels, 3, padding=1)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)
