"""The mathematics of HARP and HCEP. Each module's `__all__` is its public surface."""

__version__ = "0.1.0"
__all__ = ["HarpError", "__version__"]


class HarpError(ValueError):
    """A problem that the caller can mend. The message names the cause and the remedy."""
