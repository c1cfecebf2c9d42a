"""Another path to `harp_tools.runs.presets`, which programs may rely on."""

from harp_tools.runs.presets import Preset, resolve

__all__ = ["Preset", "resolve"]
