"""The pathologist's verdicts on tiles. They lie over the model's scores and never alter them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from napari_ultra.errors import UltraError
from napari_ultra.scoring import ScoreMap, TileState
from napari_ultra.ultra.description import Strict

Tile = tuple[int, int]  # Row and column.
Fraction = Annotated[float, Field(ge=0, le=1)]
VerdictKind = Literal["accepted", "corrected", "excluded"]


class Verdict(Strict):
    """`tc` is the pathologist's value, and stays when another model scores the slide."""

    kind: VerdictKind
    tc: Fraction | None
    # What was proposed at the time, and by which model.
    model_tc: Fraction | None
    model_fingerprint: str
    tile_size_px: tuple[float, float]

    @model_validator(mode="after")
    def _has_a_value_unless_excluded(self) -> Self:
        if (self.tc is None) != (self.kind == "excluded"):
            raise ValueError("only an excluded tile has no value")
        return self


def judge(score_map: ScoreMap, tile: Tile, kind: VerdictKind, tc: float | None = None) -> Verdict:
    """A verdict on a tile of the model's own map. Give `tc` for a correction."""
    has_score = score_map.state[tile] in (TileState.SCORED, TileState.EMPTY)
    model_tc = float(score_map.tc[tile]) if has_score else None
    if kind == "accepted" and model_tc is None:
        raise UltraError("This tile has no score to accept. Type a value, or score it first.")
    if kind == "corrected" and (tc is None or not 0 <= tc <= 1):
        raise UltraError("A tile's cellularity is from 0 to 100%. Type it again.")
    return Verdict(
        kind=kind,
        tc={"accepted": model_tc, "corrected": tc, "excluded": None}[kind],
        model_tc=model_tc,
        model_fingerprint=score_map.model.fingerprint,
        tile_size_px=_tile_size_px(score_map),
    )


def standing(score_map: ScoreMap, verdicts: Mapping[Tile, Verdict]) -> dict[Tile, Verdict]:
    """The verdicts that fit the map. With another tile size, their row and column lie elsewhere."""
    size_px = _tile_size_px(score_map)
    return {tile: verdict for tile, verdict in verdicts.items() if verdict.tile_size_px == size_px}


def reviewed_map(score_map: ScoreMap, verdicts: Mapping[Tile, Verdict]) -> ScoreMap:
    """A copy with the verdicts in place of the model's scores. A judged tile has no interval."""
    reviewed = replace(score_map, curves={}).copy()
    reviewed.curves = score_map.curves
    for tile, verdict in standing(score_map, verdicts).items():
        tc = float("nan") if verdict.tc is None else verdict.tc
        reviewed.tc[tile] = reviewed.tc_low[tile] = reviewed.tc_high[tile] = tc
        if verdict.tc is None:
            reviewed.state[tile] = TileState.EXCLUDED
        elif verdict.tc > 0 or reviewed.state[tile] != TileState.EMPTY:
            reviewed.state[tile] = TileState.SCORED
    return reviewed


def _tile_size_px(score_map: ScoreMap) -> tuple[float, float]:
    return score_map.grid.tile_width_px, score_map.grid.tile_height_px
