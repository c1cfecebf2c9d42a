"""Trains one dictionary into a folder, and continues it when asked again."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from harp_core import HarpError
from harp_core._devices import choose_device
from harp_core.methods import check_tokens, find
from harp_core.settings import Settings
from harp_core.training import Trained
from harp_tools.io import checkpoints
from harp_tools.io.checkpoints import roster
from harp_tools.io.files import read_json, user_path
from harp_tools.io.outputs import Output
from harp_tools.io.progress import Meter, Progress, announce_device, silent
from harp_tools.io.provenance import portable
from harp_tools.runs import fit
from harp_tools.runs.fingerprint import excusing_logs
from harp_tools.runs.lab import Lab, Run
from harp_tools.runs.presets import converted, resolve
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.runs.scores import cfs_with_controls, macro, target_explained

__all__ = ["train_dictionary"]

#: Seconds of work that a kill can lose, beyond the current epoch.
SAVE_EVERY = 15.0
#: What may differ between the parts of a run.
FREE = ("epochs", "precision")


def train_dictionary(
    data: str | Path,
    method: str,
    out: str | Path,
    *,
    preset: str = "open",
    parameters: Mapping[str, object] | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Trained:
    """Train on DATA's `train` rows. If `out` holds an earlier part of this run, continue it.

    The earlier part may have run on another device, or at another precision. With `overwrite`, a
    run that cannot be continued is replaced. For a method with a head on its codes, `progress` is
    also told the held-out CFS and target explained.
    """
    say = progress or silent
    given = {**(parameters or {}), "data": str(data)}
    typed = converted(given, own=find(method).parameters)
    own = typed.pop("parameters", {})
    chosen = replace(resolve(preset, typed), method=method, parameters=own)
    choose_device(device)  # refuses an absent GPU before any work
    lab, out = Lab(chosen, device, progress=say, tokens=True), user_path(out)
    # `_train` checks that a dictionary found there is of this run, before it writes anything.
    continues, reads = (out / checkpoints.ABOUT).exists(), [data, chosen.ontology, preset]
    output = Output(out, checkpoints.KIND, reads=reads, overwrite=overwrite, continues=continues)
    with output.claimed():
        loaded = lab.data
        check_tokens(find(method), loaded.features)
        try:
            _train(lab, output, device, say)
        except Exception:
            loaded.check_unchanged()  # the likelier cause, and the one to mend
            raise
        trained = checkpoints.load_trained(out)
        if progress and trained.settings.aligns == "sample":
            for line in _held_out(lab, trained):
                say(line)
        return trained


def _held_out(lab: Lab, trained: Trained) -> Iterator[str]:
    """CFS and target explained, on the validation rows or else the test rows."""
    for split in ("val", "test"):
        with suppress(HarpError):  # no such rows, or too few
            scored = ScoredRows.of(lab, split=split)
            if not (targets := Run(lab.preset, "", lab).head_targets(lab.data, scored.rows)):
                return
            codes = scored.codes(trained.dictionary)
            if np.isfinite(share := target_explained(trained, codes, scored, *targets)[0]):
                break
    else:
        yield "target_explained is unknown: it needs val or test patients with several concepts."
        return
    figures, p = f"target_explained {share:.3f}", lab.preset
    if (enough := scored.labels.sum(axis=0) >= p.min_support).any():
        labels = scored.labels[:, enough]
        by_concept = cfs_with_controls(codes, labels, scored.patients, p.null_draws, scored.views)
        cfs, null = macro(by_concept["cfs"][0]), macro(by_concept["cfs_null"])
        figures = f"CFS {cfs:.1f}, random sets {null:.1f}, {figures}"
    yield f"On {len(scored.rows):,} {split} rows: {figures}."
    if share <= 0:
        yield (
            "Warning: target explained is 0 or below. The head predicts held-out targets no better "
            "than a constant, so a change in CFS is no evidence about the concepts."
        )


def _train(lab: Lab, output: Output, device: str, say: Progress) -> None:
    chosen, data = lab.preset, lab.data
    out, inputs = Path(output.path), lab.run_inputs()
    output, resumed = replace(output, origin=inputs), False
    if (out / checkpoints.ABOUT).exists():
        try:
            _check_same_run(out, _flat(chosen.settings) | inputs)
            resumed = True
        except HarpError:
            if not output.overwrite:
                raise
    for note in data.notes:
        say(note)
    if "ontology" in inputs and (unmapped := lab.labels(data).unmapped):
        say(f"Left out, as the ontology lacks them: {', '.join(unmapped)}.")

    trainer = fit.start(lab.source, "", announce_device(device, say))
    if resumed:
        try:
            trainer.restore(checkpoints.read_state(out, trainer))
            say(f"{out} has had {trainer.epochs_done} of {chosen.epochs} epochs.")
        except HarpError:
            if not output.overwrite:
                raise
            resumed = False
    steps = trainer.steps
    if data.tokens:
        say(
            f"{len(trainer.rows):,} training images of {data.tokens:,} tokens make {steps:,} steps "
            f"in an epoch, and {steps * chosen.epochs:,} in all. `-p epochs N` changes that."
        )
    record = roster.take(data, say)

    def save() -> None:
        data.check_unchanged()
        so_far = replace(chosen.settings, epochs=trainer.epochs_done)
        trained = replace(trainer.result(), settings=so_far)
        with output.folder() as draft:
            checkpoints.write_trained(draft, trained, inputs, trainer.state(), record)

    if resumed and (output.loss() or not checkpoints.is_publishable(out)):
        save()  # even if no epoch is left
    meter = Meter(say, "Steps", steps * chosen.epochs, steps * trainer.epochs_done)

    def before_step() -> None:
        data.check_unchanged()  # reading the map of a file that has shrunk would kill the process
        meter.advance()

    saved = time.monotonic()
    while trainer.epochs_done < chosen.epochs:
        with excusing_logs():
            trainer.epoch(before_step)
        say(f"Epoch {trainer.epochs_done} of {chosen.epochs}: error {trainer.history[-1][0]:.4g}")
        if trainer.epochs_done == chosen.epochs or time.monotonic() - saved >= SAVE_EVERY:
            save()
            saved = time.monotonic()


def _flat(settings: Settings) -> dict[str, Any]:
    return asdict(replace(settings, parameters={})) | settings.own


def _check_same_run(out: Path, wanted: Mapping[str, Any]) -> None:
    stored: dict[str, Any] = {"edges_only": False, "plain_rsgd": False}  # older folders lack them
    stored |= _flat(checkpoints.load_trained(out).settings)
    stored |= read_json(out / checkpoints.ABOUT).get("inputs", {})
    stored["encoder"] = portable(str(stored.get("encoder")))
    for name, value in wanted.items():
        if name not in FREE and stored.get(name) != value:
            is_long = name in ("data", "ontology", "reserved concepts", "method's code")
            detail = "" if is_long else f" ({stored.get(name)}, not {value})"
            raise HarpError(
                f"{out} holds a run that differs in its {name}{detail}, so it cannot be "
                "continued. Choose another folder, or give --overwrite."
            )
    if stored["epochs"] > wanted["epochs"]:
        raise HarpError(
            f"{out} has had {stored['epochs']} epochs, more than the {wanted['epochs']} asked "
            "for. Choose another folder, or give --overwrite."
        )
