"""Explains rows and images as paths of concepts: `harp explain`, and its classifier."""

from harp_tools.explain.classifier import HCEPClassifier
from harp_tools.explain.run import explain, explain_with

__all__ = ["HCEPClassifier", "explain", "explain_with"]
