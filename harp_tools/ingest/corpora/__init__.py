"""From a corpus as it was downloaded to a DATA folder's ``rows.csv``."""

from harp_tools.ingest.corpora.build import prepare
from harp_tools.ingest.corpora.cohort import Cohort
from harp_tools.ingest.corpora.download import Step

__all__ = ["Cohort", "Step", "prepare"]
