"""Where is the epithelium? A backbone with a light decoder, which gives a mask."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor, nn
from torch.nn import functional

from napari_ultra.ultra.network import Backbone

DECODED_CHANNELS = 64


def _convolution(inputs: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, DECODED_CHANNELS, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(DECODED_CHANNELS),
    )


class Segmenter(nn.Module):
    """A feature pyramid (Lin et al., CVPR 2017) over the backbone's last three layers.

    The stem and the first layer are never trained, so ImageNet's own later layers can share them.
    """

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.backbone = Backbone(backbone)
        self.laterals = nn.ModuleList(_convolution(width, 1) for width in (128, 256, 512))
        self.smoothers = nn.ModuleList(_convolution(DECODED_CHANNELS, 3) for _ in range(2))
        self.logits = nn.Conv2d(DECODED_CHANNELS, 2, 1)
        self._frozen = self.backbone.conv1, self.backbone.bn1, self.backbone.layer1
        for part in self._frozen:
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self._frozen:
            part.eval()
        return self

    def decode(self, maps: Sequence[Tensor]) -> Tensor:
        """The backbone's maps -> (n, DECODED_CHANNELS, y / 8, x / 8)."""
        values = self.laterals[2](maps[3]).relu()
        for level in (1, 0):
            finer = self.laterals[level](maps[level + 1]).relu()
            values = self.smoothers[level](finer + functional.interpolate(values, scale_factor=2))
            values = values.relu()
        return values

    def forward(self, tiles: Tensor) -> Tensor:
        """(n, y, x, RGB) -> logits (n, 2, y / 8, x / 8): of epithelium, and of its being cancer."""
        return self.logits(self.decode(self.backbone.feature_maps(tiles))).float()
