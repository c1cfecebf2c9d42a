"""Phrases that the answers of HARP's chapters share, for a reader from another field."""

from collections.abc import Collection

from harp_tools.study.display.prose import plain

_KNOWN = {
    "OpenI": "OpenI (public chest X-rays with reports)",
    "CIFAR-100": "CIFAR-100 (labelled photographs)",
}


def introduced(title: str) -> str:
    """A corpus's title, with what it holds if we know that."""
    return _KNOWN.get(title) or plain(title)


def whether(met: Collection[bool], yes: str = "Yes", no: str = "No") -> str:
    """The answer to a question that each seed, or each seed and corpus, answers for itself."""
    return yes if all(met) else "Not in every run" if any(met) else no


def cause(drop: float, shuffled: float) -> str:
    """What the drop in CFS with shuffled reports says of that with true ones."""
    if drop <= 0:
        return "There is no drop to explain"
    if shuffled < drop / 2:
        return "Most of the drop needs the true reports"
    return "Most of the drop comes with shuffled reports too"


def head(explained: float) -> str:
    """Target explained, in words."""
    weak = ", so the reports can add little here, and this is a weak test of them"
    return (
        "HARP's head, the layer that predicts a report from an image's atoms, does "
        f"{'better' if explained > 0 else 'no better'} than a constant guess on new patients"
        f"{'' if explained > 0 else weak}"
    )
