from napari_ultra.scoring import score_slide
from napari_ultra.slides import is_glass, open_slide
from napari_ultra.slides.sample import sample_outlines, sample_slide_path


def test_the_sample_is_named_synthetic_and_drawn_once():
    path = sample_slide_path()
    drawn_at = path.stat().st_mtime_ns
    slide = open_slide(sample_slide_path())
    assert "synthetic" in slide.name
    assert path.stat().st_mtime_ns == drawn_at
    assert 2 < slide.width_px * slide.um_per_px / 1000 < 5
    assert is_glass(slide.read_region(0, 0, 512, 512, (256, 256)))


def test_the_demo_shows_cancer_in_the_tumour_bed_alone(model, network_once):
    outlines = sample_outlines()
    score_map = score_slide(open_slide(sample_slide_path()), model, outlines)
    tc = {outline.name: score_map.region(outline.geometry).mean_tc for outline in outlines}
    assert tc["Tumour bed"] > 0.1
    assert max(tc["Stroma"], tc["Fat"]) < 0.05
