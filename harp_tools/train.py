"""Trains one dictionary into a folder, and continues it when asked again."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

from harp_core import HarpError
from harp_core.settings import Method
from harp_core.training import Trained, Trainer
from harp_tools.io import checkpoints
from harp_tools.io.files import check_folder, read_json
from harp_tools.runs import fit as anchoring
from harp_tools.runs.lab import EMBEDDING, Lab
from harp_tools.runs.presets import resolve

__all__ = ["train_dictionary"]

#: Seconds of work that a kill can lose, beyond the current epoch.
SAVE_EVERY = 15.0


def train_dictionary(
    data: str | Path,
    method: str,
    out: str | Path,
    *,
    preset: str = "open",
    parameters: Mapping[str, object] | None = None,
    device: str = "auto",
    progress: Callable[[str], None] | None = None,
) -> Trained:
    """Train on DATA's `train` rows. If `out` holds an earlier part of this run, continue it.

    The earlier part may have run on another device.
    """
    say = progress or (lambda message: None)
    chosen = resolve(preset, {**(parameters or {}), "data": str(data)})
    chosen, out = replace(chosen, method=cast(Method, method)), Path(out)
    lab = Lab(chosen, device)
    check_folder(out, checkpoints.KIND)
    inputs = _inputs(lab)
    resumed = (out / checkpoints.ABOUT).exists()
    if resumed:
        _check_same_run(out, asdict(chosen.settings) | inputs)
    for note in lab.data.notes:
        say(note)
    if method not in ("plain", "anchored") and (unmapped := lab.data.labels(lab.ontology).unmapped):
        say(f"Left out, as the ontology lacks them: {', '.join(unmapped)}.")

    rows = lab.data.select("train")
    trainer = Trainer(
        lab.data.features,
        chosen.settings,
        targets=lab.targets(chosen),
        rows=rows,
        device=lab.device,
    )
    if resumed:
        trainer.restore(checkpoints.read_state(out, trainer))
        if trainer.epochs_done > chosen.epochs:
            raise HarpError(
                f"{out} has had {trainer.epochs_done} epochs, more than the {chosen.epochs} asked "
                "for. Choose another folder."
            )
        say(f"{out} has had {trainer.epochs_done} of {chosen.epochs} epochs.")
    saved = time.monotonic()
    while trainer.epochs_done < chosen.epochs:
        trainer.epoch()
        say(f"Epoch {trainer.epochs_done} of {chosen.epochs}: error {trainer.history[-1][0]:.4g}")
        if trainer.epochs_done == chosen.epochs or time.monotonic() - saved >= SAVE_EVERY:
            so_far = replace(chosen.settings, epochs=trainer.epochs_done)
            result = replace(trainer.result(), settings=so_far)
            checkpoints.save_trained(out, result, inputs=inputs, state=trainer.state())
            saved = time.monotonic()
    return checkpoints.load_trained(out)


def _inputs(lab: Lab) -> dict[str, Any]:
    """What a run depends on besides its settings."""
    inputs = {"data": lab.data.fingerprint, "encoder": lab.data.encoder}
    if lab.preset.method == "plain":
        return inputs
    if lab.preset.method == "anchored":
        names = anchoring.reserved(lab.data, lab.ontology, lab.preset)[0]
        return inputs | {"reserved concepts": names} | anchoring.options(lab.preset)
    if lab.preset.aligns is None:
        names = [lab.ontology.names[v] for v in lab.reserved(lab.preset)]
        return inputs | {"ontology": lab.ontology_key, "reserved concepts": names}
    options = (*EMBEDDING, "reembed")
    return inputs | {"ontology": lab.ontology_key} | {n: getattr(lab.preset, n) for n in options}


def _check_same_run(out: Path, wanted: Mapping[str, Any]) -> None:
    stored = asdict(checkpoints.load_trained(out).settings)
    stored |= read_json(out / checkpoints.ABOUT).get("inputs", {})
    for name, value in wanted.items():
        if name != "epochs" and stored.get(name) != value:
            detail = (
                ""
                if name in ("data", "ontology", "reserved concepts")
                else f" ({stored.get(name)}, not {value})"
            )
            raise HarpError(
                f"{out} holds a run that differs in its {name}{detail}, so it cannot be "
                "continued. Choose another folder, or delete that one."
            )
