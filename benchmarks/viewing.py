"""Time the first picture and panning in napari, beside napari-wsi, and on a very large slide.

    pip install --target other --no-deps napari-wsi==1.3.0 rasterio affine cligj \\
        universal-pathlib pathlib-abc colorspacious
    PYTHONPATH=other python benchmarks/viewing.py SLIDE

napari-wsi stays out of the project's environment, where it would compete for slides.
Each measurement runs in a new process, with the window already open and the file already cached.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np

OURS = "napari-ultra"
RIVAL = "napari-wsi"
RIVAL_THROUGH_OPENSLIDE = "napari-wsi, OpenSlide backend"
WINDOW_PX = 1366, 768
PANS = 24
LARGE_SIDE_PX = 100_000
BROWSED_VIEWS = 100


@dataclass(frozen=True)
class Measurement:
    first_picture_s: float
    pan_ms: float
    added_mb: float


def measure(path: Path, reader: str, views: int, cpu_time: bool) -> Measurement:
    import napari
    import psutil

    clock = time.process_time if cpu_time else time.perf_counter
    viewer = napari.Viewer()
    viewer.window.resize(*WINDOW_PX)

    def picture() -> np.ndarray:
        # napari chooses what to load as it draws, so the new pixels show in the second draw.
        viewer.window._qt_viewer.canvas.on_draw()
        return viewer.screenshot(canvas_only=True, flash=False)

    # The first image in a window compiles shaders, whichever reader follows.
    viewer.add_image(np.zeros((8, 8, 3), np.uint8), rgb=True)
    picture()
    viewer.layers.clear()
    memory = psutil.Process().memory_info
    before = peak = memory().rss

    start = clock()
    if reader == RIVAL_THROUGH_OPENSLIDE:
        from napari_wsi.reader import wsi_reader_openslide

        data, settings, _ = wsi_reader_openslide(str(path))(str(path))[0]
        layer = viewer.add_image(data, **settings)
    else:
        layer = viewer.open(path, plugin=reader)[0]
    picture()
    first_picture_s = clock() - start

    def show(y_px: float, x_px: float, zoom: float) -> np.ndarray:
        viewer.scene.camera.zoom = zoom / layer.scale[-1]
        viewer.scene.camera.center = layer.data_to_world((y_px, x_px))
        return picture()

    height, width = layer.data.shape[:2]
    last = show(0.17 * height, 0.37 * width, 1)
    pans_s = []
    for step in range(1, PANS + 1):
        start = clock()
        shown = show(0.17 * height, 0.37 * width + step * 500, 1)
        pans_s.append(clock() - start)
        if layer.data_level != 0 or np.array_equal(shown, last):
            raise RuntimeError(f"{reader} did not pan at full resolution")
        last = shown

    random = np.random.default_rng(0)
    for _ in range(views):
        show(*random.uniform(0, (height, width)), 2 ** -random.uniform(0, 6))
        peak = max(peak, memory().rss)
    added_mb = (max(peak, memory().rss) - before) / 1e6
    viewer.close()
    return Measurement(first_picture_s, 1000 * statistics.median(pans_s), added_mb)


def write_large_slide(path: Path) -> None:
    """Levels 1, 4, 16 and 64, whose tiles all point at 61 JPEGs from the synthetic sample."""
    import simplejpeg
    import tifffile

    from napari_ultra.slides import open_slide
    from napari_ultra.slides.sample import sample_slide_path

    sample = open_slide(sample_slide_path()).source.levels[0]
    jpegs = [
        simplejpeg.encode_jpeg(sample.tile(6 + at // 8, 7 + at % 8), colorsubsampling="420")
        for at in range(61)
    ]
    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, 4, 16, 64):
            side = LARGE_SIDE_PX // factor
            count = (-(-side // 256)) ** 2
            tiff.write(
                (jpegs[at] if at < len(jpegs) else b"" for at in range(count)),
                shape=(side, side, 3),
                dtype=np.uint8,
                tile=(256, 256),
                compression="jpeg",
                photometric="ycbcr",
                resolution=(40_000 / factor,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(factor > 1),
                metadata=None,
            )
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page in list(tiff.pages):
            for tag in (page.tags["TileOffsets"], page.tags["TileByteCounts"]):
                tag.overwrite(np.resize(tag.value[: len(jpegs)], len(tag.value)).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, help="a pyramidal TIFF, 20,000 px wide or more")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    options = parser.parse_args()

    def run(path: Path, reader: str, views: int = 0) -> Measurement:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            return process.submit(measure, path, reader, views, options.cpu_time).result()

    options.slide.read_bytes()
    readers = (OURS, RIVAL, RIVAL_THROUGH_OPENSLIDE)
    rounds = [[run(options.slide, reader) for reader in readers] for _ in range(options.repeats)]
    rows = {
        f"{reader} | {options.slide.name}": [one[at] for one in rounds]
        for at, reader in enumerate(readers)
    }
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder) / "large.tif"
        write_large_slide(large)
        label = f"{OURS} | {LARGE_SIDE_PX:,} x {LARGE_SIDE_PX:,} px, {BROWSED_VIEWS} more views"
        rows[label] = [run(large, OURS, BROWSED_VIEWS)]

    print("| Reader | Slide | First picture (s) | Pan (ms) | Memory added (MB) |")
    print("|---|---|---|---|---|")
    for label, runs in rows.items():
        first_s, pan_ms, added_mb = np.median([list(vars(one).values()) for one in runs], axis=0)
        print(f"| {label} | {first_s:.2f} | {pan_ms:.0f} | {added_mb:.0f} |")


if __name__ == "__main__":
    main()
