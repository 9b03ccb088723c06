"""The shipped model's recipe."""

from dataclasses import dataclass
from typing import NamedTuple

TILE_UM = 256


class Round(NamedTuple):
    steps: int
    # Small crops learn faster, and this many larger ones at the end prepare for whole tiles.
    large_steps: int = 0
    learning_rate: float = 5e-4
    # The share of tiles that are spoiled as a camera or a codec spoils them.
    camera_share: float = 0.0


@dataclass(frozen=True)
class Settings:
    backbone: str = "resnet18"
    tile_px: int = 384
    crop_px: int = 192
    large_crop_px: int = 288
    batch_size: int = 8
    # What the sources leave unknown is model-labelled anew after each round but the last.
    rounds: tuple[Round, ...] = (
        Round(500),
        Round(1500, camera_share=0.25),
        Round(2400, large_steps=200, camera_share=0.45),
        Round(12000, large_steps=600, learning_rate=4e-4, camera_share=0.45),
    )
    weight_decay: float = 0.05
    mosaic_share: float = 0.4
    island_share: float = 0.25
    log_zoom: float = 0.15
    absolute_weight: float = 0.5
    carcinoma_weight: float = 0.5
    stain: float = 1.0
    colour_swap: float = 1.0
    head_tiles: int = 320
    prior_tiles: int = 1200
    spoiled_tiles: int = 3000
    edge_tiles: int = 500
    gate_steps: int = 2500
    seed: int = 0

    @property
    def um_per_px(self) -> float:
        return TILE_UM / self.tile_px


SOURCE_SHARES = {
    "brca_m2c": 0.33,
    "bcss": 0.05,
    "brecahad": 0.05,
    "small_breast": 0.015,
    "ucsb": 0.17,
    "atlas": 0.26,
    "tumour_free": 0.125,
}
