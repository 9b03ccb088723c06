"""Runs in WSInfer's environment: its whole pipeline, with a network of the given size.

The `wsinfer run` command fetches a model registry, so this calls the two steps behind it, with
its defaults. The weights are random, which does not change the time.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from dask.system import CPU_COUNT
from torchvision.models.resnet import BasicBlock, ResNet
from wsinfer.modellib.models import LocalModelTorchScript
from wsinfer.modellib.run_inference import run_inference
from wsinfer.patchlib import segment_and_patch_directory_of_slides
from wsinfer_zoo.client import ModelConfiguration

BINS = 100


class Branches(torch.nn.Module):
    def __init__(self, blocks: list[int], branches: int) -> None:
        super().__init__()
        self.resnet = ResNet(BasicBlock, blocks, num_classes=BINS)
        self.branches = branches

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        logits = self.resnet(tiles)
        for branch in range(1, self.branches):
            logits = logits + self.resnet(tiles.flip(2 + branch % 2))
        return logits


def measure(
    folder: Path, slide: str, tile_px: int, um_per_px: float, blocks: list[int], branches: int
) -> dict[str, float]:
    inputs, weights = folder / "inputs", str(folder / "network.pt")
    inputs.mkdir()
    (inputs / Path(slide).name).symlink_to(slide)
    torch.jit.save(torch.jit.script(Branches(blocks, branches).eval()), weights)
    steps = {
        "Resize": {"size": tile_px},
        "ToTensor": {},
        "Normalize": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
    }
    fields = {
        "spec_version": "1.0",
        "architecture": "resnet",
        "patch_size_pixels": tile_px,
        "spacing_um_px": um_per_px,
        "num_classes": BINS,
        "class_names": [f"bin{index}" for index in range(BINS)],
        "transform": [
            {"name": name} | ({"arguments": a} if a else {}) for name, a in steps.items()
        ],
    }
    model = LocalModelTorchScript(ModelConfiguration.from_dict(fields), weights)

    started = time.perf_counter()
    segment_and_patch_directory_of_slides(inputs, folder, tile_px, um_per_px)
    run_inference(inputs, folder, model, batch_size=32, num_workers=min(CPU_COUNT, 8))
    seconds = time.perf_counter() - started
    [table] = folder.glob("model-outputs*/*.csv")
    return {"tiles": len(pd.read_csv(table)), "seconds": seconds}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("\n" + json.dumps(measure(Path(scratch), **json.loads(sys.argv[1]))))
