"""Another path to `harp_tools.train`, which programs may rely on."""

from harp_tools.train import train_dictionary

__all__ = ["train_dictionary"]
