"""The range of each backbone activation on training tiles, so int8 needs no data of its own."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock

from napari_ultra.ultra.network import Backbone

# Clipping the rarest values costs less than the coarser steps that would hold them.
_KEPT_SHARE = 0.8


@torch.inference_mode()
def measure_activation_ranges(
    backbone: Backbone, batches: Iterable[Tensor]
) -> dict[str, tuple[float, float]]:
    """The range of each batch norm's output (before any ReLU) and of each residual block's.

    Keys are module names: `bn1`, `layer2.0.bn2`, `layer2.0.downsample.1`, `layer2.0`. Extremes are
    averaged over batches, so that one outlier does not coarsen every other value.
    """
    extremes: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def recorder(name: str) -> Callable[[nn.Module, object, Tensor], None]:
        return lambda _module, _input, out: extremes[name].append(
            (out.min().item(), out.max().item())
        )

    hooks = [
        module.register_forward_hook(recorder(name))
        for name, module in backbone.eval().named_modules()
        if isinstance(module, nn.BatchNorm2d | BasicBlock)
    ]
    for batch in batches:
        backbone(batch)
    for hook in hooks:
        hook.remove()
    means = {
        name: (_KEPT_SHARE * np.mean(seen, axis=0)).round(4) for name, seen in extremes.items()
    }
    return {name: (float(low), float(high)) for name, (low, high) in means.items()}
