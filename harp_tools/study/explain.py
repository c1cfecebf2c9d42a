"""Another path to `harp_tools.explain`, which programs may rely on."""

from harp_tools.explain import explain

__all__ = ["explain"]
