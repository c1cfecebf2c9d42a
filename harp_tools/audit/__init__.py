"""The audit of a dictionary (HARP section 5.6): anyone's, with no ontology and no training."""

from harp_tools.audit.arrays import audit
from harp_tools.audit.comparison import Comparison, compare
from harp_tools.audit.pointing import mosaics
from harp_tools.audit.result import Audit
from harp_tools.audit.run import audit_folder

__all__ = ["Audit", "Comparison", "audit", "audit_folder", "compare", "mosaics"]
