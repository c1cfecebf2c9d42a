"""Files of tensors, and the checks that every library's weights must pass."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from harp_core import HarpError
from harp_core.dictionary import Dictionary
from harp_tools.io.files import reading

CONFIG = "cfg.json"
USE_CODES = "compute the codes with its own library, and give them to `harp audit --codes`."
SUPPORTED = f"Give a TopK, standard or JumpReLU autoencoder, or {USE_CODES}"
#: SAELens's weights, and other libraries' names for them.
AXES = {"W_enc": "md", "b_enc": "d", "W_dec": "dm", "b_dec": "m"}
_NAMES = {"encoder.weight": "W_enc", "encoder.bias": "b_enc", "decoder.weight": "W_dec"}
_NAMES |= dict.fromkeys(("bias", "decoder.bias", "decoder_bias"), "b_dec")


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
    """Exactly the tensors in `axes`, where d counts atoms and m features.

    They come as finite float32, under SAELens's names, with an atom in each row.
    """
    _require(path, tensors, axes)
    # Old SAELens saved a factor of ones. Any other tensor would change the codes or their use.
    for name in sorted(tensors.keys() - axes.keys()):
        if not (name.endswith("scaling_factor") and (tensors[name] == 1).all()):
            raise HarpError(f"{path} holds the tensor {name}, which is not supported. {SUPPORTED}")
    sizes: dict[str, int] = {}
    weights = {}
    for name, own in axes.items():
        shape = tensors[name].shape
        if len(shape) != len(own) or shape != tuple(map(sizes.setdefault, own, shape)):
            raise HarpError(f"The tensors in {path} do not fit together. Copy it again.")
        if not tensors[name].is_floating_point():
            raise HarpError(f"{path} holds {name} as {tensors[name].dtype}. Save it as floats.")
        value = tensors[name].detach().float()
        if not value.isfinite().all():
            raise HarpError(f"{path} holds NaN or infinite weights. Retrain it.")
        weights[_NAMES.get(name, name)] = value.T if own == "md" else value
    return weights


def folded(
    weights: Mapping[str, Tensor], k: int | None, *, centred: bool = True, rescaled: bool = False
) -> Dictionary:
    """`centred` subtracts b_dec from the input, and `rescaled` gives the atoms unit length."""
    encoder, bias, decoder, centre = (weights[name] for name in AXES)
    if centred:
        bias = bias - encoder @ centre
    if rescaled:
        norms = decoder.norm(dim=1)
        encoder, bias = encoder * norms[:, None], bias * norms
        decoder = decoder / norms.where(norms > 0, 1)[:, None]
    return Dictionary(
        encoder=encoder.contiguous(),
        encoder_bias=bias,
        decoder=decoder.contiguous(),
        decoder_bias=centre,
        k=k,
        threshold=weights.get("threshold"),
    )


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
