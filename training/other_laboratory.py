"""Figures on whole photographs that are labelled only by their patient's diagnosis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from napari_ultra.core.threads import map_ahead
from napari_ultra.model.model import Model
from napari_ultra.scoring import Runtime, new_score_map, read_tile
from napari_ultra.slides import slide_from_arrays
from training.sources import Field

_ANSWERS, _DRAWS = 30, 40


class Photographs(NamedTuple):
    """All of one size, so that each has the same tiles."""

    features: np.ndarray  # (n, tiles, features)
    areas: np.ndarray  # (n, tiles), 0 for a tile that is unassessable
    epithelium: np.ndarray  # (n, tiles)
    carcinoma: np.ndarray  # (n,), the diagnosis
    patients: np.ndarray  # (n,)

    def scores(self, model: Model) -> np.ndarray:
        """(3, n): each photograph's mean TC, and the ends of its interval."""
        seen = model.predict(self.features.reshape(self.areas.size, -1))
        tiles = np.reshape([seen.tc, seen.tc_low, seen.tc_high], (3, *self.areas.shape))
        return (tiles * self.areas).sum(axis=2) / self.areas.sum(axis=1)


def read_photographs(fields: Sequence[Field], runtime: Runtime) -> Photographs:
    """Those of which any part can be judged."""

    def read(field: Field) -> tuple[np.ndarray, ...]:
        slide = slide_from_arrays([field.pixels], field.name, field.um_per_px)
        grid, side = new_score_map(slide, runtime.model).grid, runtime.model.description.tile_px
        tiles = [read_tile(slide, grid, *tile, side) for tile in np.ndindex(grid.shape)]
        seen = runtime.predict(np.stack(tiles))
        areas = grid.overlap_mm2().ravel() * (seen.findings.reason == 0)
        return (
            seen.features,
            areas,
            seen.findings.epithelium,
            field.kind == "carcinoma",
            field.patient,
        )

    rows = [row for row in map_ahead(read, fields, runtime.threads) if row[1].any()]
    return Photographs(*map(np.array, zip(*rows, strict=True)))


def other_laboratory(fields: Sequence[Field], runtime: Runtime) -> dict[str, str]:
    return photograph_figures(read_photographs(fields, runtime), runtime.model)


def photograph_figures(photographs: Photographs, model: Model) -> dict[str, str]:
    (tc, low, high), carcinoma = photographs.scores(model), photographs.carcinoma
    bare = (photographs.epithelium * photographs.areas).sum(axis=1) / photographs.areas.sum(axis=1)
    return {
        "Benign; malignant photographs that were judged": f"{sum(~carcinoma)}; {sum(carcinoma)}",
        "Their means": f"{tc[~carcinoma].mean():.1%}; {tc[carcinoma].mean():.1%}",
        "AUC of TC": f"{roc_auc_score(carcinoma, tc):.3f}",
        "Malignant with under 2% of epithelium": f"{np.mean(bare[carcinoma] < 0.02):.1%}",
        "Benign whose interval reaches 2%": f"{np.mean(low[~carcinoma] <= 0.02):.1%}",
        "Malignant wholly under 10%": f"{np.mean(high[carcinoma] < 0.1):.1%}",
        **_after_teaching(photographs, model, tc),
    }


def _after_teaching(photographs: Photographs, model: Model, before: np.ndarray) -> dict[str, str]:
    """Half of each kind's patients give the answers, and the others are measured.

    As in review, an answer is about epithelium: that of a photograph's tile that has most.
    """
    features, areas, epithelium, carcinoma, patients = photographs
    most = (epithelium * areas).argmax(axis=1)
    asked = epithelium[np.arange(len(most)), most] >= 0.02
    rng, draws = np.random.default_rng(0), []
    for _ in range(_DRAWS):
        halves = [rng.permutation(np.unique(patients[carcinoma == one])) for one in (False, True)]
        teaching = np.isin(patients, np.concatenate([half[: len(half) // 2] for half in halves]))
        pools = [np.flatnonzero(teaching & asked & (carcinoma == one)) for one in (False, True)]
        rows = np.concatenate([rng.permutation(pool)[:_ANSWERS] for pool in pools])
        after = photographs.scores(model.taught(features[rows, most[rows]], carcinoma[rows]))[0]
        benign, tumour = ~teaching & ~carcinoma, ~teaching & carcinoma
        auc = roc_auc_score(carcinoma[~teaching], after[~teaching])
        draws.append([auc, *(after[own].sum() / before[own].sum() for own in (benign, tumour))])
    names = "AUC of TC", "False alarms left", "Tumour kept"
    return {
        f"{name} after {_ANSWERS} + {_ANSWERS}": f"{values.mean():.3f} "
        f"({values.min():.2f} to {values.max():.2f} over {_DRAWS} draws)"
        for name, values in zip(names, np.transpose(draws), strict=True)
    }
