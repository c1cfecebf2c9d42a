"""From a corpus as it was downloaded to a DATA folder's ``rows.csv``."""

from harp_tools.io.corpora.build import prepare
from harp_tools.io.corpora.cohort import Cohort, Step

__all__ = ["Cohort", "Step", "prepare"]
