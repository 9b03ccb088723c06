"""The view in a microscope's terms: its magnification, and the point in its middle."""

import math

from qtpy.QtCore import QPointF, QRectF

from napari_ultra.gui.viewer.stage import Stage
from napari_ultra.gui.viewer.tracing import to_screen
from napari_ultra.gui.viewer.window import canvas_widget

OBJECTIVES = (2, 5, 10, 20, 40)
# As scanners have it: a 20x scan has 0.5 µm to a pixel, and fills the screen pixel for pixel.
_UM_PER_PX_AT_1X = 10


def magnification(stage: Stage) -> float | None:
    """None without a pixel size."""
    spacing_um = stage.current.identity.spacing_um if stage.current and stage.is_flat else None
    if spacing_um is None:
        return None
    return _UM_PER_PX_AT_1X * math.sqrt(abs(to_screen(stage).determinant()) / math.prod(spacing_um))


def magnify(stage: Stage, times: float) -> None:
    """Zoom about the middle to an objective, such as 20. Without a pixel size, do nothing."""
    if (now := magnification(stage)) is not None:
        stage.viewer.scene.camera.zoom *= times / now


def centre_on(stage: Stage, point_px: QPointF) -> None:
    """The middle of the view stays on the slide."""
    assert stage.current is not None
    x_px = min(max(point_px.x(), 0), stage.current.identity.width_px)
    y_px = min(max(point_px.y(), 0), stage.current.identity.height_px)
    world = stage.to_world([[x_px, y_px]])[0].tolist()
    down, across = stage.viewer.dims.displayed[-2:]
    stage.viewer.scene.camera.center = (0, *(world[::-1] if down > across else world))


def pan(stage: Stage, across: float, down: float) -> None:
    """By shares of the view's width and height."""
    view = QRectF(canvas_widget(stage.viewer).rect())
    target = view.center() + QPointF(across * view.width(), down * view.height())
    centre_on(stage, to_screen(stage).inverted()[0].map(target))
