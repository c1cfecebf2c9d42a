"""Synthetic problems whose true fragmentation is known, and codes built to fool CFS."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from harp_core import metrics, stats
from harp_core.settings import Settings
from harp_core.training import train
from harp_tools.runs import scores
from harp_tools.runs.cache import Entry
from harp_tools.runs.scores import macro
from harp_tools.study import Study
from harp_tools.study.experiments import verdicts

PLANTED, CONSTRUCTED = "SYNTHETIC planted features", "SYNTHETIC random codes"
#: One dictionary for every world, so that its size cannot give the answer away.
SETTINGS = Settings(method="plain", atoms=128, k=3, epochs=25, batch_size=128, lr=2e-2)
#: A planted atom is recovered when a live atom has at least this cosine with it.
MATCH = 0.9
#: A trick is counted when it lowers CFS by this share.
MARGIN = 0.1
#: The random codes have the `open` preset's d and k.
ATOMS, ACTIVE = 1024, 32


class Sample(NamedTuple):
    features: np.ndarray
    codes: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    atoms: np.ndarray


@dataclass(frozen=True)
class World:
    """A row is one of its concept's atoms, plus background atoms of equal total mass, and noise."""

    fragments: int  #: F: the planted atoms that carry each concept.
    draw: int = 0  #: Another draw has the same atoms and new patients.
    concepts: int = 12
    background: int = 16
    width: int = 64
    noise: float = 0.03
    patients: int = 1200  #: In the training half, and in the test half.

    @property
    def label(self) -> str:
        return f"F = {self.fragments}" + (f", draw {self.draw + 1}" if self.draw else "")

    def sample(self) -> Sample:
        """The training rows, then as many test rows. A patient has two rows and one concept."""
        own = self.concepts * self.fragments
        atoms = np.random.default_rng(0).normal(size=(self.background + own, self.width))
        atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
        rng = np.random.default_rng([1, self.draw])
        patients = np.arange(2 * self.patients).repeat(2)
        concept, rows = patients % self.concepts, np.arange(len(patients))
        codes = np.zeros((len(rows), len(atoms)))
        common = rng.random((len(rows), self.background)).argsort(axis=1)[:, :2]
        codes[rows[:, None], common] = rng.uniform(0.5, 1.5, common.shape)
        strength = rng.uniform(1.5, 2.5, len(rows))
        noise = rng.normal(0, self.noise, (len(rows), self.width))
        # A patient's rows share their atom, as two views of one chest share its finding.
        fragment = rng.integers(self.fragments, size=2 * self.patients)[patients]
        codes[rows, self.background + concept * self.fragments + fragment] = strength
        return Sample(codes @ atoms + noise, codes, np.eye(self.concepts)[concept], patients, atoms)


def recovered(planted: np.ndarray, learnt: np.ndarray) -> float:
    """The share of the planted atoms that some learnt atom matches. Both are rows."""
    ours, theirs = (a / np.linalg.norm(a, axis=1, keepdims=True) for a in (planted, learnt))
    return float(np.mean((ours @ theirs.T).max(axis=1, initial=0) >= MATCH))


def run(world: World, settings: Settings, draws: int) -> Entry:
    """A dictionary trained on the world's first half, and scored on the second."""

    def build() -> dict[str, Any]:
        features, truth, labels, patients, atoms = world.sample()
        fit, test = np.split(np.arange(len(features)), 2)
        dictionary = train(features, settings, rows=fit).dictionary
        codes = dictionary.encode(features, test)
        errors, spreads = metrics.squared_errors(dictionary, features, test)
        mass, live = metrics.activation_mass(codes, labels[test]), metrics.firing_rates(codes) > 0
        return scores.cfs_with_controls(codes, labels[test], patients[test], draws) | {
            "cfs_true": metrics.cfs(truth[test], labels[test]),
            "cfs_unit": metrics.effective_atoms(mass * dictionary.norms),
            "fvu": errors.sum() / spreads.sum(),
            "recovered": recovered(atoms, dictionary.decoder.numpy()[live]),
        }

    return Entry("planted", [asdict(world), asdict(settings), draws], build)


def _runs(study: Study, *worlds: World) -> list[dict[int, Entry]]:
    """For each world, each seed's run."""
    p = study.preset
    seeds = [replace(SETTINGS, seed=s) for s in range(p.seed, p.seed + p.seeds)]
    study.lab.delegate(partial(run, w, s, p.null_draws) for w in worlds for s in seeds)
    return [{s.seed: run(world, s, p.null_draws) for s in seeds} for world in worlds]


def _where(world: World) -> dict[str, Any]:
    return {"dataset": PLANTED, "split": "test", "count": 2 * world.patients}


def fragmentation(study: Study, table: str, worlds: Sequence[World]) -> None:
    """Train a dictionary on each world, and record its CFS and its controls, beside the truth."""
    for world, entries in zip(worlds, _runs(study, *worlds), strict=True):
        results = [entry.get() for entry in entries.values()]
        runs = {seed: entry.key for seed, entry in entries.items()}
        fields = _where(world) | {"method": "Plain", "item": world.fragments}
        study.record(table, "cfs_true", results[0]["cfs_true"].mean(), **fields)
        for metric in ("cfs", "cfs_null", "cfs_unit", "live", "fvu", "recovered"):
            values = [macro(r[metric]) if metric.startswith("cfs") else r[metric] for r in results]
            study.manifest.add_seeds(table, metric, values, runs, **fields)


def compare(study: Study, table: str, pairs: Sequence[tuple[World, World]]) -> None:
    """Record each world against its partner at the same seed. The pairs form one Holm family."""
    family, changes = [], []
    for ours, base in pairs:
        new, old = _runs(study, ours, base)
        both = [(new[seed].get()["cfs"], old[seed].get()["cfs"]) for seed in new]
        runs = {seed: f"{new[seed].key}|{old[seed].key}" for seed in new}
        fields = _where(ours) | {"method": ours.label, "item": base.label}
        changes.append(np.array([macro(a) / macro(b) - 1 for a, b in both]))
        study.manifest.add_seeds(table, "cfs_change", changes[-1], runs, **fields)
        fields["test"] = f"Wilcoxon over concepts against {base.label}, Holm"
        family.append(([stats.wilcoxon(a[0], b[0]) for a, b in both], runs, fields))
    study.manifest.add_tests(table, "cfs_p", family)
    for change, (*_, fields) in zip(changes, family, strict=True):
        p = study.by_seed(table, "cfs_p", method=fields["method"], item=fields["item"])
        met = ((change[:, 0] < 0) & (p < verdicts.ALPHA)).tolist()
        study.record(table, "seeds_met", f"{sum(met)} of {len(met)}", **fields)
        study.record(table, "verdict", verdicts.word(met, "fires", "does not fire"), **fields)


class Trick(NamedTuple):
    """A change to random codes that tells nothing about any concept."""

    always_on: int = 0  #: Extra atoms that fire on every row …
    strength: float = 1.0  #: … at this multiple of the mean activation.
    rescale: float = 1.0  #: Factor on the first atom's code, which its decoder's norm undoes.
    live: float = 1.0  #: Share of the atoms that rows choose from.
    rows: int = 1000  #: For each concept.


def constructed(
    trick: Trick, atoms: int = ATOMS, k: int = ACTIVE, concepts: int = 6
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Codes, labels, patients and decoder norms. The labels are independent of the codes."""
    rng, count = np.random.default_rng(0), concepts * trick.rows
    chosen = np.array([rng.choice(round(trick.live * atoms), k, False) for _ in range(count)])
    codes = np.zeros((count, atoms + trick.always_on))
    np.put_along_axis(codes, chosen, rng.uniform(0.5, 1.5, chosen.shape), axis=1)
    codes[:, atoms:] = trick.strength
    norms = np.ones(codes.shape[1])
    norms[0] /= trick.rescale
    patients = np.arange(count) // 2
    return codes / norms, np.eye(concepts)[patients % concepts], patients, norms


def fool(study: Study, table: str, tricks: Mapping[str, Trick]) -> None:
    """Record CFS and its controls under each trick, and its change from the first."""
    base = None
    for label, trick in tricks.items():
        codes, labels, patients, norms = constructed(trick)
        result = scores.cfs_with_controls(codes, labels, patients, study.preset.null_draws)
        cfs, null = result["cfs"][0].mean(), result["cfs_null"].mean()
        base = base or cfs
        figures = {
            "cfs_change": cfs / base - 1,
            "cfs_null": null,
            "cfs_excess": cfs / null - 1,
            "cfs_unit": metrics.cfs(codes * norms, labels).mean(),
            "live": result["live"],
            "always_on": result["always_on"],
        }
        fields = {"method": label, "dataset": CONSTRUCTED, "count": len(patients)}
        study.record(table, "cfs", macro(result["cfs"]), **fields)
        for metric, value in figures.items():
            study.record(table, metric, value, **fields)
