"""The shipped model's recipe, and the folds that measure it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    backbone: str = "resnet34"
    um_per_px: float = 1.0
    crop_px: int = 256
    batch_size: int = 8
    first_steps: int = 250
    main_steps: int = 400
    learning_rate: float = 4e-4
    weight_decay: float = 0.05
    average_decay: float = 0.99
    mosaic_share: float = 0.7
    stain: float = 1.0
    colour_swap: float = 1.0
    hard_negatives: bool = True
    head_tiles: int = 1200
    head_steps: int = 2000
    head_swap: float = 0.5
    seed: int = 0


SOURCE_SHARES = {
    "brca_m2c": 0.42,
    "bcss": 0.10,
    "brecahad": 0.07,
    "tumour_free": 0.15,
    "ucsb_benign": 0.15,
    "ucsb_malignant": 0.11,
}

# Sites, slides and arrays left out. Settings are chosen on "development" alone.
FOLDS = {
    "development": ("A8", "cholesterol_polyp", "ytma49"),
    "test": ("A7", "fat_necrosis", "ytma10", "ytma12", "ytma23"),
}
