"""What each run leaves out: whole hospitals, slides, arrays or patients, never single patches."""

from collections.abc import Sequence

from training.sources import Field

_SITES = {
    # Settings are chosen on this fold alone.
    "development": ("A8", "cholesterol_polyp", "ytma49"),
    "test": ("A7", "fat_necrosis", "ytma10", "ytma12", "ytma23"),
}


def split(fields: Sequence[Field], fold: str) -> tuple[list[Field], list[Field]]:
    """The fields to train on, and those left out."""
    if fold == "shipped":
        # Part of the test fold, so that training can go on from that fold's weights.
        patients = sorted({field.patient for field in fields if field.site == "A7"})[::2]
        left_out = [field.patient in (*patients, "fat_necrosis", "ytma12") for field in fields]
    else:
        left_out = [field.site in _SITES[fold] for field in fields]
    pairs = list(zip(fields, left_out, strict=True))
    return [field for field, out in pairs if not out], [field for field, out in pairs if out]
