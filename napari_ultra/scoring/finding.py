"""The slides or images that a list of files and folders stands for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_ultra.errors import UltraError
from napari_ultra.slides import is_slide


def find_slides(paths: Sequence[Path]) -> list[Path]:
    """Absolute paths, each once. Folders are searched at any depth.

    A file is chosen by its name, so that a damaged slide fails instead of being passed over.
    """
    slides: list[Path] = []
    for path in paths:
        found = list(_inside(path)) if path.is_dir() else [path]
        if not found:
            raise UltraError(f"{path}: no slide or image in this folder. Choose another.")
        # A link to a slide keeps its own name.
        slides += [p.resolve() if p.is_dir() else p.parent.resolve() / p.name for p in found]
    return list(dict.fromkeys(slides))


def _inside(folder: Path) -> Iterator[Path]:
    if is_slide(folder):
        yield folder
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _inside(path)
        elif is_slide(path):
            yield path
