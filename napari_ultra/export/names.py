"""Which outlines have room for their names, on the screen or in a picture."""

from collections.abc import Sequence

import numpy as np

NAME_PT = 9
# The room that a letter of that size takes, in pixels at 96 dpi: width, height.
_LETTER_PX = (8, 16)


def names_with_room(names: Sequence[str], boxes_px: np.ndarray) -> list[str]:
    """Each name stands at the corner of its (left, top, right, bottom), or is blank.

    Where two would cover each other, that of the larger box is kept.
    """
    low = boxes_px[:, :2]
    high = low + np.array([(len(name), 1) for name in names]) * _LETTER_PX
    kept = np.zeros(len(names), bool)
    for at in np.argsort(-(boxes_px[:, 2:] - low).prod(axis=1), kind="stable"):
        kept[at] = not ((low[kept] < high[at]) & (low[at] < high[kept])).all(axis=1).any()
    return [name if has_room else "" for name, has_room in zip(names, kept, strict=True)]
