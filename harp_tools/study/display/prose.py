"""Words that follow the numbers, so that a sentence stays true under other settings."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

MOST = 12
_KNOWN = {
    "OpenI": "OpenI (public chest X-rays with reports)",
    "CIFAR-100": "CIFAR-100 (labelled photographs)",
}


def plain(text: object) -> str:
    """Users' text, made safe to put in Markdown."""
    return re.sub(r"([\\`*_{}\[\]<>#|$&!~])", r"\\\1", " ".join(str(text).split()))


def introduced(title: str) -> str:
    """A corpus's title, with what it holds if we know that."""
    return _KNOWN.get(title) or plain(title)


def relative(value: float | np.ndarray, reference: float | np.ndarray) -> str:
    """As in "HARP's CFS is 3.1% below the baseline's". Seeds are paired, as in the tables."""
    return _worded(np.mean(value / reference) - 1, ".1%")


def gap(value: float | np.ndarray, reference: float | np.ndarray) -> str:
    """As in "its AUROC is 0.012 above the baseline's"."""
    return _worded(np.mean(value - reference), ".3f")


def _worded(change: Any, form: str) -> str:
    size = format(abs(change), form) if abs(change) >= 0.0005 else f"less than {0.001:{form}}"
    return f"{size} {'below' if change < 0 else 'above'}"


def signed(value: float, form: str = ".3f") -> str:
    return format(value, f"+{form}").replace("-", "−")


def listed(names: Iterable[object], nothing: str = "none") -> str:
    words = [plain(name) for name in names] or [nothing]
    *first, last = words if len(words) <= MOST else [*words[:MOST], f"{len(words) - MOST:,} more"]
    return f"{', '.join(first)} and {last}" if first else last
