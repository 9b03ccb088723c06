"""Teach a model that finds epithelium from lessons, and keep it only if it errs less."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from napari_ultra.core.errors import UltraError
from napari_ultra.core.files import atomic_path
from napari_ultra.core.threads import map_ahead
from napari_ultra.model.description import LearntSlide
from napari_ultra.model.features import feature_rows
from napari_ultra.model.folder import load_model, save_model
from napari_ultra.model.model import Model
from napari_ultra.model.outputs import Prediction
from napari_ultra.model.runtime import Runtime
from napari_ultra.progress import Progress, Result, Work
from napari_ultra.ultra.calibration import LEAST_TILES
from napari_ultra.ultra.decoder import DecoderFitting
from napari_ultra.ultra.export import requantised
from napari_ultra.ultra.lessons import LEAST_EPITHELIUM, Lesson
from napari_ultra.ultra.patches import has_learnt

CARD_FILE = "card.txt"
_FOLDS = 3


@dataclass(frozen=True)
class Taught:
    """Pairs are before and after, as fractions, on patients left out; each counts the same.

    `error` is that of the cellularity of what was marked. `misplaced` is the share of the traced
    and clear area that the mask gets wrong, if there is any. `model` is None if it is no better.
    """

    tiles: int
    patients: int
    patients_tested: int
    patients_better: int
    error: tuple[float, float]
    misplaced: tuple[float, float] | None
    sources: tuple[str, ...]  # In words: what was used, and what was not.
    model: Model | None = None

    @property
    def text(self) -> str:
        lines = [
            f"{self.tiles} tiles of {self.patients} patients. On {self.patients_tested} patients, "
            "each left out of the fit that was tested on them:",
            f"Mean error: {100 * self.error[0]:.1f} points before, {100 * self.error[1]:.1f} "
            f"after; lower in {self.patients_better} of them.",
        ]
        if self.misplaced:
            lines.append(
                "Mask wrong on: {:.1%} of the area before, {:.1%} after.".format(*self.misplaced)
            )
        return "\n".join([*lines, *self.sources])


def teach_model(
    model: Model,
    lessons: Sequence[Lesson],
    runtime_of: Callable[[Model], Runtime],
    out: Path,
    device: str = "cpu",
    sources: Sequence[str] = (),
) -> Work[Taught]:
    """Refit the mask and the answer "benign or carcinoma", and save the model at `out`.

    `runtime_of` runs a model in fp32, as it did for each lesson's `before`.
    """
    patients = sorted({lesson.patient for lesson in lessons})
    seen = {lesson.patient for lesson in lessons if has_learnt(model, lesson.slide_fingerprint)}
    tested = [patient for patient in patients if patient not in seen]
    if problem := _problem(model, lessons, len(patients), len(tested)):
        raise UltraError("\n".join([problem, *sources]))

    fitting = DecoderFitting(model, device) if any(x.teaches_mask for x in lessons) else None
    if fitting:
        yield from fitting.prepare(lessons)

    def fit(some: Sequence[Lesson], title: str) -> Work[Model]:
        told = [lesson for lesson in some if lesson.answer is not None]
        new, features = model, [np.asarray(lesson.before.features) for lesson in told]
        if fitting and any(lesson.teaches_mask for lesson in some):
            new = yield from fitting.fit(some, title)
            features = yield from _features(new, told, runtime_of, title)
        if not told:
            return new
        return new.taught(np.concatenate(features), np.array([lesson.answer for lesson in told]))

    after: dict[Lesson, Prediction] = {}
    folds = min(_FOLDS, len(tested))
    for fold in range(folds):
        held_out = [lesson for lesson in lessons if lesson.patient in tested[fold::folds]]
        others = [lesson for lesson in lessons if lesson not in held_out]
        runtime = runtime_of((yield from fit(others, f"Trial {fold + 1} of {folds}")))
        tiles, title = [lesson.pixels for lesson in held_out], f"Testing trial {fold + 1}"
        predictions = yield from _each(runtime.predict, tiles, runtime.threads, title)
        after |= zip(held_out, predictions, strict=True)

    errors = _by_patient(after, Lesson.error, lambda lesson: lesson.known)
    misplaced = _by_patient(after, Lesson.misplaced, lambda x: x.marks.traced + x.marks.clear)
    outcome = Taught(
        tiles=len(lessons),
        patients=len(patients),
        patients_tested=len(tested),
        patients_better=int((errors[:, 1] < errors[:, 0]).sum()),
        error=tuple(errors.mean(axis=0).tolist()),
        misplaced=tuple(misplaced.mean(axis=0).tolist()) if len(misplaced) else None,
        sources=tuple(sources),
    )
    if outcome.error[1] >= outcome.error[0]:
        return outcome
    taught = yield from fit(lessons, "Teaching")
    yield Progress("Saving", 0, 0)
    if fitting:
        taught = replace(taught, graphs=taught.graphs | {"int8": requantised(taught, model)})
    return replace(outcome, model=_saved(taught, model, lessons, outcome, out.resolve()))


def _features(
    model: Model, lessons: Sequence[Lesson], runtime_of: Callable[[Model], Runtime], title: str
) -> Work[list[np.ndarray]]:
    """Rows under the new mask. An answer rests on the first view, so that stands in for all."""
    runtime, branches = runtime_of(model.with_one_branch()), model.description.architecture.branches

    def row(tile: np.ndarray) -> np.ndarray:
        outputs = runtime.run(tile)
        return feature_rows(outputs["general"], outputs["branches"].repeat(branches, axis=1))

    tiles = [lesson.pixels for lesson in lessons]
    return _each(row, tiles, runtime.threads, f"{title}: benign or carcinoma")


def _each(
    function: Callable[[np.ndarray], Result], tiles: Sequence[np.ndarray], threads: int, title: str
) -> Work[list[Result]]:
    """`function` of each tile, as a batch of one."""
    results = []
    with closing(map_ahead(function, (tile[None] for tile in tiles), threads)) as running:
        for result in running:
            results.append(result)
            yield Progress(title, len(results), len(tiles))
    return results


def _problem(model: Model, lessons: Sequence[Lesson], patients: int, tested: int) -> str | None:
    if len(lessons) < LEAST_TILES or patients < 2:
        return (
            f"Teaching needs {LEAST_TILES} tiles with outlines or verdicts, from two patients; "
            f"there are {len(lessons)} from {patients}. Outline more, or add cases."
        )
    if not tested:
        return (
            f"{model.name} has learnt from all these patients, so none is left to test it on. "
            "Add other patients, or start from the built-in model."
        )
    # From one kind alone, the best fit calls everything that, and no error would show it.
    carcinoma = sum(lesson.carcinoma for lesson in lessons)
    if carcinoma < LEAST_EPITHELIUM:
        return "Nothing is marked as carcinoma, so the model would unlearn it. Outline some."
    if not any(x.tc is not None or x.marks.benign.any() or x.marks.clear.any() for x in lessons):
        return "Only carcinoma is marked. Outline some stroma or benign epithelium too."
    return None


def _by_patient(
    after: Mapping[Lesson, Prediction],
    wrong: Callable[[Lesson, Prediction], float],
    cover: Callable[[Lesson], np.ndarray],
) -> np.ndarray:
    """(patients, 2): `wrong` over the area of `cover`, before and after, where there is any."""
    sums: dict[str, np.ndarray] = {}
    for lesson, prediction in after.items():
        row = np.array(
            [wrong(lesson, lesson.before), wrong(lesson, prediction), cover(lesson).mean()]
        )
        sums[lesson.patient] = sums.get(lesson.patient, 0) + row
    return np.array([row[:2] / row[2] for row in sums.values() if row[2]])


def _saved(
    taught: Model, base: Model, lessons: Sequence[Lesson], outcome: Taught, out: Path
) -> Model:
    by_slide = groupby(lessons, lambda lesson: (lesson.slide_name, lesson.slide_fingerprint))
    slides = [
        LearntSlide(name=name, fingerprint=key, boxes_px=tuple(lesson.box_px for lesson in own))
        for (name, key), own in by_slide
    ]
    parent = f"{base.name} {base.fingerprint}"
    details = {"tiles": outcome.tiles, "patients": outcome.patients, "sources": [*outcome.sources]}
    details |= {"error_before": outcome.error[0], "error_after": outcome.error[1]}
    training = base.description.training.with_learnt(slides)
    training = training.model_copy(update={"adapted_from": parent, "details": details})
    description = base.description.model_copy(update={"name": out.name, "training": training})
    card = [
        f"{out.name}: {parent}, taught with outlines and verdicts.",
        outcome.text,
        "These figures chose the model, so validate it on other patients.",
        "\nSlides that it and the models before it learnt from (model.json has each tile's place):",
        *(
            f"{s.name} ({s.fingerprint[:12]}), tiles: {len(s.boxes_px)}"
            for s in training.learnt_from
        ),
    ]
    with atomic_path(out) as draft:
        save_model(replace(taught, description=description), draft)
        (draft / CARD_FILE).write_text("\n".join(card) + "\n", encoding="utf-8")
    return load_model(out)
