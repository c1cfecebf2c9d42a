"""dictionary_learning's `ae.pt`, with the codes that its own loader and `encode` give."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_tools.io.checkpoints.tensors import (
    AXES,
    USE_CODES,
    checked_k,
    checked_weights,
    folded,
    unread,
    unsupported,
)
from harp_tools.io.files import read_json, reading

_MATRICES = {"encoder.weight": "dm", "decoder.weight": "md"}
_LAYERS = _MATRICES | {"encoder.bias": "d"}
_GATES = {"gate_bias": "d", "r_mag": "d", "mag_bias": "d"}
#: Each class of the library, and its weights.
CLASSES = {
    "AutoEncoder": _LAYERS | {"bias": "m"},
    "AutoEncoderNew": _LAYERS | {"decoder.bias": "m"},
    "AutoEncoderTopK": _LAYERS | {"b_dec": "m"},
    "BatchTopKSAE": _LAYERS | {"b_dec": "m", "threshold": ""},
    "MatryoshkaBatchTopKSAE": AXES | {"threshold": ""},
    "JumpReluAutoEncoder": AXES | {"threshold": "d"},
    "GatedAutoEncoder": _MATRICES | _GATES | {"decoder_bias": "m"},
}
#: The tensor that only this class has, where no config.json names one.
_TELLING = {
    "bias": "AutoEncoder",
    "decoder.bias": "AutoEncoderNew",
    "r_mag": "GatedAutoEncoder",
    "group_sizes": "MatryoshkaBatchTopKSAE",
    "W_enc": "JumpReluAutoEncoder",
}


def find(path: Path) -> Path | None:
    """The weights' file, if `path` is one or holds one."""
    if (path / "ae.pt").is_file():
        return path / "ae.pt"
    named = path.suffix == ".pt" and path.is_file()
    return path if named and (re.fullmatch(r"ae(_\d+)?", path.stem) or _trainer(path)) else None


def read(file: Path) -> Dictionary:
    tensors, trainer = _tensors(file), _trainer(file)
    kind = trainer.get("dict_class") or next((c for t, c in _TELLING.items() if t in tensors), None)
    if kind is None:
        raise HarpError(
            f"{file} does not say whether it is TopK or BatchTopK. Put its config.json beside it."
        )
    if not isinstance(kind, str) or kind not in CLASSES:
        raise unsupported(file, f"the class {kind}")
    k = tensors.pop("k").tolist() if "k" in tensors else trainer.get("k")
    if k != trainer.get("k", k):
        raise HarpError(f"{file} has k = {k}, unlike its config.json. Copy both again.")
    # Every nested group is active after loading, and TopK's `encode` ignores its threshold.
    tensors.pop("threshold" if kind == "AutoEncoderTopK" else "group_sizes", None)
    w = checked_weights(file, tensors, CLASSES[kind])
    if "BatchTopK" in kind and w["threshold"] < 0:
        raise HarpError(
            f"{file} was saved before it had learnt its threshold, so a row's code depends on its "
            f"batch. Train it for longer, or {USE_CODES}"
        )
    atoms = len(w["W_enc"])
    if "threshold" in w:
        w["threshold"] = w["threshold"].expand(atoms)
    if kind == "GatedAutoEncoder":  # gate and magnitude share a direction, which is a JumpReLU
        gain, w["b_enc"] = w["r_mag"].exp(), w["mag_bias"]
        w["W_enc"], w["threshold"] = w["W_enc"] * gain[:, None], w["b_enc"] - gain * w["gate_bias"]
    k = checked_k(file, k, atoms) if kind == "AutoEncoderTopK" else None
    centred = kind not in ("AutoEncoderNew", "JumpReluAutoEncoder")
    return folded(w, k, centred=centred, rescaled=kind == "AutoEncoder")


def _trainer(file: Path) -> dict[str, Any]:
    """The run's settings. Checkpoints on the way lie in a folder below them."""
    folder = file.absolute().parent
    config = (folder.parent if folder.name == "checkpoints" else folder) / "config.json"
    trainer = read_json(config).get("trainer") if config.is_file() else None
    return trainer if isinstance(trainer, dict) else {}


def _tensors(file: Path) -> dict[str, Tensor]:
    with reading(file), file.open("rb") as opened, warnings.catch_warnings(action="ignore"):
        try:
            stored = torch.load(opened, map_location="cpu", weights_only=True)
        except Exception:  # torch raises anything at all on a damaged file
            stored = None
    if not isinstance(stored, dict) or not all(map(torch.is_tensor, stored.values())):
        raise unread(file)
    return {str(name): value for name, value in stored.items()}
