"""The mathematics of HARP and HCEP. Each module's `__all__` is its public surface."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["HarpError", "__version__", "fit"]


class HarpError(ValueError):
    """A problem that the caller can mend. The message names the cause and the remedy."""


# Each is imported when it is first used, because torch takes seconds.
_HOMES = {"fit": "_fit", "HarpLoss": "alignment", "Dictionary": "dictionary", "register": "methods"}
_HOMES |= {"cfs": "metrics", "cfs_null": "metrics", "Ontology": "ontology", "Settings": "settings"}

if TYPE_CHECKING:
    from harp_core._fit import fit
    from harp_core.alignment import HarpLoss as HarpLoss
    from harp_core.dictionary import Dictionary as Dictionary
    from harp_core.methods import register as register
    from harp_core.metrics import cfs as cfs
    from harp_core.metrics import cfs_null as cfs_null
    from harp_core.ontology import Ontology as Ontology
    from harp_core.settings import Settings as Settings
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'harp_core' has no attribute {name!r}")
        return getattr(import_module(f"harp_core.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
