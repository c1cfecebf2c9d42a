"""Files of tensors, and the checks that every library's weights must pass."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_tools.io.files import reading

CONFIG = "cfg.json"
USE_CODES = "compute the codes with its own library, and give them to `harp audit --codes`."
SUPPORTED = f"Give a TopK, standard or JumpReLU autoencoder, or {USE_CODES}"


def read_tensors(path: Path, *names: str) -> dict[str, Tensor]:
    """A safetensors file that must hold `names`."""
    try:
        with reading(path, "Copy the whole folder."):
            tensors = load(path.read_bytes())
    except SafetensorError:
        raise HarpError(f"{path} is cut short or damaged. Copy it again, or retrain.") from None
    _require(path, tensors, names)
    return tensors


def _require(path: Path, tensors: Mapping[str, Tensor], names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in tensors]:
        raise HarpError(f"{path} lacks the tensor {missing[0]}. Is it from another kind of model?")


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    path.write_bytes(save({name: value.contiguous() for name, value in tensors.items()}))


def weights_digest(dictionary: Dictionary) -> str:
    """A hash of all that decides a dictionary's codes and reconstructions."""
    digest = sha256(str(dictionary.k).encode())
    for value in vars(dictionary).values():
        if isinstance(value, Tensor):
            digest.update(value.float().numpy(force=True).tobytes())
    return digest.hexdigest()


def checked_weights(
    path: Path, tensors: Mapping[str, Tensor], axes: Mapping[str, str]
) -> dict[str, Tensor]:
    """Exactly the tensors in `axes`, as finite float32. Axis d counts atoms, and m features."""
    _require(path, tensors, axes)
    # Old SAELens saved a factor of ones. Any other tensor would change the codes or their use.
    for name in sorted(tensors.keys() - axes.keys()):
        if not (name.endswith("scaling_factor") and (tensors[name] == 1).all()):
            raise HarpError(f"{path} holds the tensor {name}, which is not supported. {SUPPORTED}")
    sizes: dict[str, int] = {}
    for name, own in axes.items():
        shape = tensors[name].shape
        if len(shape) != len(own) or shape != tuple(map(sizes.setdefault, own, shape)):
            raise HarpError(f"The tensors in {path} do not fit together. Copy it again.")
        if not tensors[name].is_floating_point():
            raise HarpError(f"{path} holds {name} as {tensors[name].dtype}. Save it as floats.")
    weights = {name: tensors[name].detach().float() for name in axes}
    if not all(torch.isfinite(value).all() for value in weights.values()):
        raise HarpError(f"{path} holds NaN or infinite weights. Retrain it.")
    return weights


def checked_k(path: Path, k: object, atoms: int) -> int:
    if type(k) is not int or not 0 < k <= atoms:
        raise HarpError(f"{path} has k = {k!r}. It must be from 1 to {atoms}.")
    return k


def unsupported(path: Path, what: str) -> HarpError:
    return HarpError(f"{path} asks for {what}, which is not supported. {SUPPORTED}")


def unread(path: Path) -> HarpError:
    return HarpError(
        f"{path} is damaged, or in a format that we do not read. Give a dictionary of ours, "
        f"SAELens's, sparsify's or dictionary_learning's, or {USE_CODES}"
    )


def misfit(path: Path) -> HarpError:
    return HarpError(f"{path} does not fit the files beside it. Copy the folder again, or retrain.")
