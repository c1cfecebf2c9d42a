"""What a notebook calls. Methods are added by `harp_core.methods.register`."""

from harp_tools.runs.lab import Arm
from harp_tools.study.arms import arm
from harp_tools.study.chapter import Study
from harp_tools.study.gathering import gather
from harp_tools.study.measure import add_metric
from harp_tools.study.result import Result

__all__ = ["Arm", "Result", "Study", "add_metric", "arm", "gather"]
