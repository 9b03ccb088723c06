"""What each run leaves out: whole hospitals, slides or arrays, never single patches."""

from collections.abc import Sequence

from training.sources import Field

_SITES = {
    # Settings are chosen on this fold alone.
    "development": ("A8", "cholesterol_polyp", "ytma49"),
    "test": ("A7", "fat_necrosis", "ytma10", "ytma12", "ytma23"),
}


def split(fields: Sequence[Field], fold: str) -> tuple[list[Field], list[Field]]:
    """The fields to train on, and those left out."""
    left_out = [field for field in fields if field.site in _SITES[fold]]
    return [field for field in fields if field.site not in _SITES[fold]], left_out
