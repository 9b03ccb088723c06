"""The shipped model's recipe."""

from dataclasses import dataclass

TILE_UM = 256


@dataclass(frozen=True)
class Settings:
    backbone: str = "resnet34"
    tile_px: int = 384
    crop_px: int = 256
    batch_size: int = 8
    first_steps: int = 200
    main_steps: int = 1200
    learning_rate: float = 4e-4
    weight_decay: float = 0.05
    average_decay: float = 0.99
    mosaic_share: float = 0.7
    island_share: float = 0.3
    log_shrink: tuple[float, float] = (-0.12, 0.25)
    absolute_weight: float = 0.3
    blur_um: float = 1.3
    stain: float = 1.0
    colour_swap: float = 1.0
    hard_negatives: bool = True
    head_tiles: int = 1000
    head_steps: int = 2000
    head_swap: float = 0.5
    student_steps: int = 600
    seed: int = 0

    @property
    def um_per_px(self) -> float:
        return TILE_UM / self.tile_px


SOURCE_SHARES = {
    "brca_m2c": 0.42,
    "bcss": 0.10,
    "brecahad": 0.07,
    "tumour_free": 0.15,
    "ucsb_benign": 0.15,
    "ucsb_malignant": 0.11,
}
