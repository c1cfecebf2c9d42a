"""Dictionary folders. Ours are SAELens's two files, with our head and settings beside them.

Other libraries' folders are read too, with their options folded into the weights.
"""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harp_core import HarpError, __version__
from harp_core.dictionary import Dictionary
from harp_core.methods import find
from harp_core.settings import Settings
from harp_core.training import Trained, Trainer
from harp_tools.io.checkpoints import dictionary_learning, folders, roster
from harp_tools.io.checkpoints.folders import SAELENS, SPARSIFY, TRAINED_ON, export_sparsify
from harp_tools.io.checkpoints.tensors import (
    CONFIG,
    misfit,
    read_tensors,
    unread,
    weights_digest,
    write_tensors,
)
from harp_tools.io.files import blaming, read_json, recover_folder, user_path, write_json
from harp_tools.io.outputs import Output
from harp_tools.io.provenance import portable

__all__ = ["export_sparsify", "load_dictionary", "load_trained", "save_trained"]

KIND = "dictionary"
ABOUT, HEAD, STATE = "harp.json", "head.safetensors", "trainer.safetensors"
PICKLES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".pkl.gz")


def save_trained(
    folder: str | Path,
    trained: Trained,
    *,
    inputs: Mapping[str, Any] | None = None,
    state: Mapping[str, Tensor] | None = None,
    rows: roster.Roster | None = None,
    overwrite: bool = False,
) -> None:
    """Write a dictionary's folder whole. One that holds another dictionary needs ``overwrite``.

    ``inputs`` is any JSON that says what it was trained on. ``state`` is the trainer's, to resume.
    ``rows`` is the record by which an audit knows the training rows, as ``harp train`` makes it.
    """
    origin = [weights_digest(trained.dictionary), dict(inputs or {}), state is None, rows is None]
    with Output(folder, KIND, origin=origin, overwrite=overwrite).folder() as draft:
        write_trained(draft, trained, inputs, state, rows)


def write_trained(
    folder: Path,
    trained: Trained,
    inputs: Mapping[str, Any] | None,
    state: Mapping[str, Tensor] | None,
    rows: roster.Roster | None,
) -> None:
    """Fill an empty folder with the files of `save_trained`."""
    dictionary = trained.dictionary
    config = {
        "architecture": "topk",
        "d_in": dictionary.encoder.shape[1],
        "d_sae": dictionary.encoder.shape[0],
        "k": dictionary.k,
        "dtype": "float32",
        "device": "cpu",
        "apply_b_dec_to_input": False,
        "normalize_activations": "none",
        "rescale_acts_by_decoder_norm": False,
        "metadata": {"sae_lens_version": "6.0.0"},  # keeps SAELens off its legacy path
    }
    weights = {
        "W_enc": dictionary.encoder.T,
        "b_enc": dictionary.encoder_bias,
        "W_dec": dictionary.decoder,
        "b_dec": dictionary.decoder_bias,
    }
    about = {
        "harp_core_version": __version__,
        "settings": asdict(trained.settings) | {"parameters": trained.settings.own},
        "scale": trained.scale,
        "inputs": dict(inputs or {}) | ({"tokens": trained.tokens} if trained.tokens else {}),
    }
    head = {"weight": trained.head, "bias": trained.head_bias, "history": trained.history}
    write_json(folder / CONFIG, config)
    write_json(folder / ABOUT, about)
    write_tensors(folder / SAELENS, weights)
    write_tensors(folder / HEAD, head)
    if state is not None:
        write_tensors(folder / STATE, state)
    if rows is not None:
        roster.write(folder, rows)


def load_dictionary(folder: str | Path) -> Dictionary:
    """The dictionary in a folder of ours, SAELens's, sparsify's or dictionary_learning's.

    The last may also be given by its ``.pt`` file. The weights come as float32.
    """
    recover_folder(folder)
    folder = user_path(folder)
    present = [name for name in (SAELENS, SPARSIFY) if (folder / name).exists()]
    if not present:
        if file := dictionary_learning.find(folder):
            return dictionary_learning.read(file)
        _refuse_other_formats(folder)
    if not (folder / CONFIG).is_file():
        # One for each hookpoint, or for each trainer.
        inner = sorted([*folder.glob(f"*/{CONFIG}"), *folder.glob("*/ae.pt")])
        example = f", such as {inner[0].parent}" if inner else ""
        raise HarpError(f"{folder} has no {CONFIG}. Give the folder of a dictionary{example}.")
    if len(present) != 1:
        raise HarpError(
            f"{folder} must hold either {SAELENS} (ours, SAELens's) or {SPARSIFY} "
            f"(sparsify's), but has {'both' if present else 'neither'}. Copy the folder again."
        )
    read = folders.read_saelens if present == [SAELENS] else folders.read_sparsify
    return read(folder, read_json(folder / CONFIG))


def _refuse_other_formats(path: Path) -> None:
    if path.is_file():
        if (path.parent / CONFIG).is_file() and not path.name.endswith(PICKLES):
            raise HarpError(f"{path} is a file. Give its folder, {path.parent}.")
        raise unread(path)
    pickles = sorted(file for suffix in PICKLES for file in path.glob(f"*{suffix}"))
    # A trainer's state may lie above the folders of its dictionaries.
    if pickles and not any(path.glob(f"*/{CONFIG}")):
        raise unread(pickles[0])


def load_trained(folder: str | Path) -> Trained:
    """A dictionary that we trained, with its head, settings and history."""
    dictionary, folder = load_dictionary(folder), user_path(folder)
    about = read_json(folder / ABOUT)
    head = read_tensors(folder / HEAD, "weight", "bias", "history")
    if isinstance(stored := about.get("settings"), dict) and isinstance(stored.get("method"), str):
        with blaming(folder / ABOUT):
            find(stored["method"])  # a user's own, whose file has not been imported
    try:
        settings, scale = Settings(**about["settings"]), float(about["scale"])
        if not isinstance(about.get("inputs", {}), dict):
            raise TypeError("inputs is not an object")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise HarpError(f"{folder / ABOUT} is damaged ({error}). Copy it again.") from None
    inputs = dictionary.encoder.shape[settings.aligns == "atom"]
    if settings.aligns and head["weight"].shape != (inputs, *head["bias"].shape):
        raise misfit(folder / HEAD)
    parts = head["weight"], head["bias"], head["history"]
    return Trained(dictionary, settings, scale, *parts, about.get("inputs", {}).get("tokens"))


def trained_on(folder: str | Path) -> str | None:
    """`tokens` or `pooled features`, if the dictionary is ours or an export of ours."""
    folder = user_path(folder)
    if not (folder / ABOUT).is_file():
        exported = (folder / SPARSIFY).is_file()
        return read_json(folder / CONFIG).get(TRAINED_ON) if exported else None
    inputs = read_json(folder / ABOUT).get("inputs")
    return "tokens" if isinstance(inputs, dict) and inputs.get("tokens") else "pooled features"


def is_publishable(folder: Path) -> bool:
    """False if an earlier release left hashes of ids, or the encoder's path, in the folder."""
    encoder = str(read_json(folder / ABOUT).get("inputs", {}).get("encoder"))
    has_ids = (folder / roster.FILE).is_file() and "ids" in read_tensors(folder / roster.FILE)
    return encoder == portable(encoder) and not has_ids


def read_state(folder: Path, trainer: Trainer) -> dict[str, Tensor]:
    """The state from which a new `trainer` goes on. The optimiser does not check its shapes."""
    fresh = trainer.state()
    state = read_tensors(folder / STATE, *fresh)
    shapes = {name: value.shape for name, value in fresh.items()}
    shapes["history"] = state["history"].shape[:1] + fresh["history"].shape[1:]
    for number, weights in enumerate(trainer.model.parameters()):
        moments = {"step": torch.Size(), "exp_avg": weights.shape, "exp_avg_sq": weights.shape}
        named = {f"optimiser.{number}.{name}": shape for name, shape in moments.items()}
        if named.keys() & state.keys():  # weights that get no gradient have none
            shapes |= named
    fits = shapes == {name: value.shape for name, value in state.items()}
    if not (fits and 0 <= state["epochs"] <= len(state["history"])):
        raise misfit(folder / STATE)
    return state
