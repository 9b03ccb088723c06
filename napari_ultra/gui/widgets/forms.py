"""A form for a dataclass of settings. magicgui picks each control from the field's type."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar, get_type_hints

from magicgui.widgets import create_widget
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_ultra.gui.widgets.controls import without_wheel

Settings = TypeVar("Settings")


class Form(Generic[Settings]):
    """Shows the fields that `options` names, each with its magicgui options, such as `tooltip`."""

    def __init__(self, settings: Settings, options: Mapping[str, dict[str, Any]]) -> None:
        self._settings, types = settings, get_type_hints(type(settings))
        self.controls: dict[str, Any] = {
            name: create_widget(getattr(settings, name), types[name], name, options=its_options)
            for name, its_options in options.items()
        }
        self.widget = QWidget()
        layout = QFormLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for control in self.controls.values():
            control.native.setMinimumWidth(90)  # Else its longest value would widen the dock.
            layout.addRow(control.label, without_wheel(control.native))

    def read(self, **others: Any) -> Settings:
        """The settings on show. Their class checks them."""
        values = {name: control.value for name, control in self.controls.items()}
        return replace(self._settings, **values, **others)  # type: ignore[type-var]

    def show(self, settings: Settings) -> None:
        for name, control in self.controls.items():
            control.value = getattr(settings, name)
