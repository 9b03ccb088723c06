"""Saved cases, and slides with a file of outlines beside them, gathered by patient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_ultra.case.case import Case
from napari_ultra.case.case_file import CASE_SUFFIX, is_case_file, load_case
from napari_ultra.case.finding import find_slides
from napari_ultra.case.section import Section, SlideIdentity
from napari_ultra.core.columns import patient_key
from napari_ultra.core.errors import UltraError
from napari_ultra.progress import Progress, Work
from napari_ultra.scoring import finding
from napari_ultra.scoring.cohort.job import Scan, outline_files
from napari_ultra.slides import is_outline_file, open_scenes, read_outlines


@dataclass
class Patients:
    """A case is one patient's. Cases that share a name or a slide are the same patient's."""

    notes: list[str] = field(default_factory=list)  # What was left out, and why.
    _groups: list[tuple[set[str], list[Section]]] = field(default_factory=list)

    @property
    def sections(self) -> list[list[Section]]:
        """Each patient's slides, all open."""
        return [sections for _, sections in self._groups if sections]

    def add(self, sections: Sequence[Section], name: str = "") -> None:
        """Slides of one patient. A slide counts as it first came."""
        keys = {section.key for section in sections} | ({patient_key(name)} - {""})
        same = [group for group in self._groups if group[0] & keys]
        kept = {section.key: section for _, earlier in same for section in earlier}
        for section in sections:
            if section.key in kept:
                self.notes.append(f"{section.name} came twice, and only the first counts.")
            elif section.slide is None:
                self.notes.append(f"{section.name} was not found, and is left out.")
            else:
                kept[section.key] = section
        self._groups = [group for group in self._groups if not group[0] & keys]
        self._groups.append((keys.union(*(group[0] for group in same)), list(kept.values())))


def gather_patients(
    paths: Sequence[Path],
    open_case: Case | None = None,
    um_per_px: float | None = None,
    each_image_a_patient: bool = False,
) -> Work[Patients]:
    """From case files, slides and folders of either. `um_per_px` is for slides outside cases."""
    patients = Patients()
    if open_case is not None:
        patients.add(open_case.sections, open_case.entries.name)
    for path in paths:
        if not path.exists():
            raise UltraError(f"{path}: no such file or folder. Check the path.")
    cases = [case for path in paths for case in _case_files(path)]
    for done, path in enumerate(cases):
        yield Progress("Opening cases", done, len(cases))
        case = (yield from find_slides(load_case(path), path.absolute().parent)).case
        patients.add(case.sections, case.entries.name)

    in_cases = {section.key for own in patients.sections for section in own}
    for path in paths:
        if is_case_file(path):
            continue
        if is_outline_file(path):
            raise UltraError(f"{path}: give its slide instead, or the folder that holds both.")
        unused = {p.resolve() for p in _inside(path, "*") if is_outline_file(p)}
        slides = finding.find_slides([path]) if unused or not path.is_dir() else []
        found = 0
        for done, slide_path in enumerate(slides):
            yield Progress("Opening slides", done, len(slides))
            for section, file in _outlined(slide_path, um_per_px):
                unused.discard(file.resolve())
                found, inner = found + 1, slide_path.parents
                is_below = path.resolve() in inner[1:]
                folder = slide_path.relative_to(path.resolve()).parts[0] if is_below else ""
                if not (folder or each_image_a_patient or section.key in in_cases):
                    raise UltraError(
                        f"{section.name}: nothing tells whose slide it is, so one patient could be "
                        "both learnt from and tested on. Give a folder with a subfolder for each "
                        "patient or, if no two slides are of one patient, say so "
                        "(--each-image-a-patient)."
                    )
                patients.add([section], "" if each_image_a_patient else folder)
        if not found and not any(_case_files(path)):
            raise UltraError(
                f"{path}: no saved case, and no slide with its outlines beside it. "
                "For A3.svs, name those A3.geojson."
            )
        patients.notes += [f"{file.name} is named after no slide." for file in sorted(unused)]
    return patients


def _inside(path: Path, pattern: str) -> list[Path]:
    found = (each for each in path.rglob(pattern) if not each.name.startswith("."))
    return sorted(filter(Path.is_file, found))


def _case_files(path: Path) -> list[Path]:
    return [path] if is_case_file(path) else _inside(path, f"*{CASE_SUFFIX}")


def _outlined(path: Path, um_per_px: float | None) -> Iterator[tuple[Section, Path]]:
    """Each scene of a slide that has a file of outlines beside it, with that file."""
    stem = path.stem.removesuffix(".ome").casefold()
    beside = (each for each in path.parent.iterdir() if each.name.casefold().startswith(stem))
    scenes = open_scenes(path) if any(map(is_outline_file, beside)) else []
    for slide in scenes:
        is_one_of_several = len(scenes) > 1
        scan = Scan(path, slide.scene.number if is_one_of_several else None, "", is_one_of_several)
        if len(files := outline_files(path.parent, scan)) > 1:
            raise UltraError(f"{files[0]} and {files[1].name} are both {slide.name}'s. Keep one.")
        for file in files:
            sized = slide if um_per_px is None else slide.with_pixel_size(um_per_px)
            outlines = tuple(read_outlines(file, sized))
            yield Section(SlideIdentity.of(sized), path, sized, outlines=outlines), file
