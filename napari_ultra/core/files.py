"""Writes that a crash cannot leave half done."""

import errno
import glob
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A draft that has not been touched for this long belongs to no running program.
_ABANDONED_AFTER_S = 600
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a new folder at; it becomes `target` only on success.

    The path ends like `target`, for libraries that choose a format by extension.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        elif draft.is_dir() and target.is_dir():
            target.rmdir()  # Windows replaces no folder, not even an empty one.
        draft.replace(target)
    except OSError as error:
        # A full disk names no file, and the user has never heard of the draft.
        if error.errno in _NO_ROOM or str(error.filename).startswith(str(draft)):
            error.filename = str(target)
        raise
    finally:
        _remove(draft)
    remove_drafts(target, _ABANDONED_AFTER_S)


def require_writable(folder: Path) -> None:
    """Raise now the OSError that writing into `folder` would raise later. Nothing is made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with naming_errors(folder), tempfile.TemporaryFile(dir=nearest) as probe:
        probe.write(b"?")


@contextmanager
def naming_errors(place: Path | str) -> Iterator[None]:
    """An OSError inside names `place`, instead of a temporary file or nothing."""
    try:
        yield
    except OSError as error:
        error.filename = str(place)
        raise


def relative_to(path: Path | None, folder: Path) -> str | None:
    """The way from `folder` to `path`, to store. There is none to another Windows drive."""
    with suppress(ValueError):
        return None if path is None else Path(os.path.relpath(path, folder)).as_posix()
    return None


def readable(text: str) -> str:
    """`text`, fit for UTF-8: a byte of a file's name that is in another encoding reads `\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def remove_drafts(target: Path, older_than_s: float | None = None) -> None:
    """Delete what killed saves of `target` left behind."""
    for draft in target.parent.glob(f".draft-{'?' * 8}-{glob.escape(target.name)}"):
        with suppress(OSError):
            if older_than_s is None or time.time() - draft.stat().st_mtime > older_than_s:
                _remove(draft)


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    draft.unlink(missing_ok=True)
