"""Time how long napari's window goes without answering while a slide is scored.

    python benchmarks/responsiveness.py [SLIDE]

A timer asks for the interface's thread every 5 ms, from the click on Whole slide until the map is
done or 40 s have passed. A stall is the time between two answers. Without SLIDE, the synthetic
sample is scored. With no graphics card, a stall includes drawing the canvas in software.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer

from napari_ultra.gui.app import open_viewer
from napari_ultra.gui.window import canvas_widget, show_dock
from napari_ultra.slides.sample import sample_slide_path

TICK_MS = 5
LIMIT_MS = 100
MOST_S = 40


def stalls_ms(
    clock: Callable[[], float], is_done: Callable[[], bool], action: Callable[[], object]
) -> np.ndarray:
    loop, timer, ticks = QEventLoop(), QTimer(), [clock()]

    def tick() -> None:
        ticks.append(clock())
        if is_done():
            loop.quit()

    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start(TICK_MS)
    action()
    loop.exec()
    timer.stop()
    return np.diff(ticks) * 1000


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("slide", type=Path, nargs="?")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    viewer = open_viewer([arguments.slide or sample_slide_path()])
    viewer.window.resize(1366, 768)
    dock = show_dock(viewer, "Cellularity")
    stalls_ms(clock, after(5), lambda: None)  # About as long as it takes to look at the slide.

    canvas = canvas_widget(viewer)
    rows = {"Redrawing the canvas once, idle": stalls_ms(clock, after(1), canvas.update)}
    is_late = after(MOST_S)
    rows["Scoring"] = stalls_ms(
        clock, lambda: is_late() or not dock.tasks.busy, lambda: dock.score(())
    )
    dock.tasks.cancel()
    stalls_ms(clock, lambda: not dock.tasks.busy, lambda: None)
    tiles = len(dock.workspace.current.score_map.curves)
    viewer.close()

    print(f"| While | Longest stall | Stalls over {LIMIT_MS} ms | Watched for |\n|---|---|---|---|")
    for name, stalls in rows.items():
        over = (stalls > LIMIT_MS).sum()
        print(f"| {name} | {stalls.max():.0f} ms | {over} | {stalls.sum() / 1000:.0f} s |")
    print(f"\n{tiles} tiles were scored.")


if __name__ == "__main__":
    main()
