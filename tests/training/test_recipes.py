from dataclasses import replace

import numpy as np
import pytest

from napari_ultra.ultra.recipe import read_recipe
from training import ablations
from training.dots import FIXED_RADIUS, Derivation
from training.folds import split
from training.mosaics import Mosaics
from training.settings import Settings
from training.sources import Field


def lattice(spacing_um):
    return np.indices((200 // spacing_um + 1,) * 2).reshape(2, -1).T * spacing_um


def test_a_sheet_of_large_cells_has_no_holes_where_a_fixed_radius_leaves_half_empty():
    dots = lattice(25)
    arguments = dots, np.ones(len(dots), bool), (200, 200), 1.0
    assert FIXED_RADIUS.mask(*arguments).mean() == pytest.approx(np.pi * 100 / 625, abs=0.01)
    assert Derivation().mask(*arguments).all()


def test_tumour_ends_halfway_to_the_next_other_nucleus():
    dots = lattice(10)
    mask = Derivation().mask(dots, dots[:, 1] <= 50, (200, 200), 1.0)
    assert mask[:, :55].all()
    assert not mask[:, 56:].any()


def test_a_mosaics_mask_stays_on_its_pixels():
    tumour = np.random.default_rng(0).random((8, 8)).repeat(64, 0).repeat(64, 1) < 0.5
    pixels = np.where(tumour[..., None], 40, 240).astype(np.uint8).repeat(3, axis=2)
    field = Field("a", "brca_m2c", "a", "a", pixels, tumour.astype(np.float32))
    settings = replace(Settings(), stain=0, blur_um=0.2)
    tiles, masks = Mosaics([field], np.ones(1), settings).batch(8, np.random.default_rng(0))
    dark = (tiles[..., 1] < 140).reshape(8, 32, 8, 32, 8).mean(axis=(2, 4))
    assert 0.2 < masks.mean() < 0.8
    assert np.abs(dark - masks).mean() < 0.02


def test_no_site_is_in_both_folds_or_on_both_sides_of_one():
    fields = [Field("", "", site, "", None, None) for site in ("A7", "A8", "AC", "A7", "ytma49")]
    sites = {
        fold: [[field.site for field in side] for side in split(fields, fold)]
        for fold in ("development", "test")
    }
    assert sites["development"] == [["A7", "AC", "A7"], ["A8", "ytma49"]]
    assert sites["test"] == [["A8", "AC", "ytma49"], ["A7", "A7"]]


@pytest.mark.parametrize("name", ["paper.toml", "small.toml"])
def test_every_ablation_is_a_valid_and_distinct_recipe(name):
    recipe = read_recipe(ablations.PAPER_RECIPE.with_name(name))
    rows = {row: change for table in ablations.TABLES.values() for row, change in table.items()}
    recipes = {ablations.changed(recipe, change) for change in rows.values()}
    assert len(recipes) == len(rows) - 1  # Sigma 0.04 is ULTRA itself.
