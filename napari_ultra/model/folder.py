"""A model folder: a validated `model.json`, `weights.safetensors` and the network in ONNX."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from napari_ultra.core.documents import first_problem
from napari_ultra.core.errors import UltraError
from napari_ultra.core.files import atomic_path
from napari_ultra.model.description import FORMAT, Description
from napari_ultra.model.model import Model

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
_REHEARSAL = "rehearsal"
_BACKBONE_FOLDER = "backbone"
SHIPPED_MODEL = Path(__file__).parents[1] / "models" / "ultra-breast"
BUILT_IN_MODELS = {"shipped": SHIPPED_MODEL, "fast": SHIPPED_MODEL.with_name("ultra-breast-fast")}
_REMEDY = "Copy the whole model folder again."


def load_model(folder: Path | str | None = None) -> Model:
    """Load a model folder or, where there is none of that name, one of `BUILT_IN_MODELS`."""
    folder = SHIPPED_MODEL if folder is None else Path(folder)
    if not (folder / DESCRIPTION_FILE).exists():
        folder = BUILT_IN_MODELS.get(str(folder), folder)
    description = _read_description(folder / DESCRIPTION_FILE)
    home = folder.resolve().parent / description.files_in if description.files_in else folder
    try:
        files = {
            name: (home / name).read_bytes() for name in {WEIGHTS_FILE, *description.checksums}
        }
        stored = safetensors.numpy.load(files[WEIGHTS_FILE])
    except (OSError, SafetensorError) as error:
        raise UltraError(f"{home}: {error}. {_REMEDY}") from error
    weights = {name: values.astype(np.float32) for name, values in stored.items()}
    branches = {name.split(".")[2] for name in weights if name.startswith("heads.mlps.")}
    spare = len(branches) - description.architecture.branches
    if (
        any(_checksum(files[name]) != stated for name, stated in description.checksums.items())
        or (spare < 0 if description.files_in else spare != 0)
        or _REHEARSAL not in weights
        or not all(np.isfinite(values).all() for values in weights.values())
    ):
        raise UltraError(
            f"{home}: these are not the weights that {DESCRIPTION_FILE} describes. {_REMEDY}"
        )
    if spare:
        unused = tuple(f"heads.mlps.{branch}." for branch in sorted(branches)[-spare:])
        weights = {name: values for name, values in weights.items() if not name.startswith(unused)}
    rehearsal = weights.pop(_REHEARSAL)
    graphs = {Path(name).stem: data for name, data in files.items() if name != WEIGHTS_FILE}
    backbone = tuple(filter(Path.is_file, (home / _BACKBONE_FOLDER).absolute().glob("*")))
    if description.backbone_checksum and not backbone:
        raise UltraError(f"{home}: its folder {_BACKBONE_FOLDER} is missing. {_REMEDY}")
    return Model(description, weights, rehearsal, folder, graphs, backbone)


def save_model(model: Model, folder: Path) -> Model:
    """Write `model` as a new folder, and return it as it will load."""
    require_free(folder)
    arrays = model.weights | {_REHEARSAL: model.rehearsal}
    files = {f"{precision}.onnx": graph for precision, graph in model.graphs.items()}
    files[WEIGHTS_FILE] = safetensors.numpy.save({k: as_stored(v) for k, v in arrays.items()})
    checksums = {name: _checksum(data) for name, data in sorted(files.items())}
    with atomic_path(folder) as draft:
        draft.mkdir()
        for name, data in files.items():
            (draft / name).write_bytes(data)
        for path in model.backbone_files:
            (draft / _BACKBONE_FOLDER).mkdir(exist_ok=True)
            shutil.copyfile(path, draft / _BACKBONE_FOLDER / path.name)
        changes = {"checksums": checksums, "files_in": None}
        write_description(model.description.model_copy(update=changes), draft)
    return load_model(folder)


def write_description(description: Description, folder: Path) -> None:
    text = description.model_dump_json(indent=2)
    (folder / DESCRIPTION_FILE).write_text(text + "\n", encoding="utf-8")


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UltraError(f"{folder}: it exists, and a model is never overwritten. Name a new one.")


def as_stored(values: np.ndarray) -> np.ndarray:
    """Matrices and kernels are kept in half precision; batch-norm statistics would overflow it."""
    return np.ascontiguousarray(values, np.float16 if values.ndim > 1 else np.float32)


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read_description(path: Path) -> Description:
    try:
        return Description.model_validate(FORMAT.upgraded(json.loads(path.read_bytes()), path))
    except ValidationError as error:
        raise UltraError(
            f"{path}: {first_problem(error)}. Restore the file, or train the model again."
        ) from error
    except (OSError, ValueError, RecursionError) as error:
        raise UltraError(
            f"{path.parent}: no readable {DESCRIPTION_FILE} there. "
            "Choose a model folder that `napari-ultra train` wrote."
        ) from error
