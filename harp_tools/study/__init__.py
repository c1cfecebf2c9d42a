"""What a notebook calls: a `Study`, and the arms that it compares."""

from harp_tools.study.chapter import Study
from harp_tools.study.measure import arm

__all__ = ["Study", "arm"]
