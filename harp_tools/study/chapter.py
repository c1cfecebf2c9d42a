"""What a notebook talks to: its settings, its runs, its manifest and its page."""

import base64
import io
import logging
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from harp_core import __version__
from harp_tools.io.files import bundled, check_folder, whole_folder, write_json
from harp_tools.io.tables import read_table, write_table
from harp_tools.runs.lab import Lab
from harp_tools.runs.presets import PARAMETERS, Preset, changes, resolve
from harp_tools.study.display import tables as render
from harp_tools.study.display.prose import plain
from harp_tools.study.manifest import Manifest, departures, read_manifest, select

__all__: list[str] = []


def given_parameters(namespace: Mapping[str, object]) -> dict[str, object]:
    """The values that papermill or the reader set, misspelt names included."""
    if "study" in namespace:  # the cell is being rerun, after others made variables of their own
        return {n: namespace[n] for n in ("preset", *PARAMETERS) if namespace.get(n) is not None}
    hidden = getattr(get_ipython(), "user_ns_hidden", {})
    ours = [vars(module) for name, module in list(sys.modules.items()) if name.startswith("harp_")]
    return {
        name: value
        for name, value in namespace.items()
        if not (name.startswith("_") or name in hidden or value is None)
        and not (callable(value) or isinstance(value, ModuleType))
        and not any(module.get(name) is value for module in ours)  # an imported constant
    }


def _log(message: str) -> None:
    """To the kernel's terminal, since a cell's output becomes part of the book."""
    getattr(get_ipython(), "log", logging.getLogger(__name__)).warning(message)


class Study:
    """Made in the cell after the parameters, as `Study("name", globals())`."""

    def __init__(self, chapter: str, namespace: Mapping[str, object]) -> None:
        given = given_parameters(namespace)
        name = str(given.pop("preset", "open"))
        self.chapter, self.preset = chapter, resolve(name, given)
        device = os.environ.get("HARP_DEVICE") or "auto"
        self.lab = Lab(self.preset, device, os.environ.get("HARP_SCHEDULER") or None, _log)
        words = ["harp", "reproduce", chapter, *(["--preset", name] if name != "open" else [])]
        for key, value in changes(self.preset, resolve(name)).items():
            words += ["-p", key, ",".join(value) if isinstance(value, tuple) else str(value)]
        self._command = shlex.join(words)
        self._preset_name = Path(name).stem + (", changed" if "-p" in words else "")
        self.manifest = Manifest(chapter, self._preset_name)
        self._folder = Path(os.environ.get("HARP_RESULTS", "harp-results")) / chapter
        check_folder(self._folder, "results")
        self._files: dict[str, str | pd.DataFrame] = {}

    @cached_property
    def names(self) -> list[str]:
        return self.preset.names(self.lab.ontology)

    def record(self, table: str, metric: str, value: Any, **fields: Any) -> None:
        self.manifest.add(table, metric, value, **fields)

    def records(
        self, table: str | list[str], *, by_seed: bool = False, **where: Any
    ) -> pd.DataFrame:
        """The summary records of a table that match, or each seed's."""
        return select(self.manifest.frame(), by_seed=by_seed, table=table, **where)

    def value(self, table: str, metric: str, **where: Any) -> float:
        (value,) = self.records(table, metric=metric, **where)["value"]
        return float(value)

    def by_seed(self, table: str, metric: str, **where: Any) -> np.ndarray:
        return self.records(table, by_seed=True, metric=metric, **where)["value"].to_numpy()

    def text(self, table: str, metric: str, **where: Any) -> str:
        """A figure for the prose, rounded as in its table."""
        return render.number(self.value(table, metric, **where), metric)

    def say(self, markdown: str, *, summary: bool = False) -> None:
        """Show prose with computed numbers. A `summary` also goes on the front page."""
        markdown = "\n".join(line.strip() for line in markdown.strip().splitlines()) + "\n"
        display({"text/markdown": markdown}, raw=True)
        if summary:
            self.summarise(markdown)

    def summarise(self, markdown: str) -> None:
        """Give the front page this chapter's finding."""
        self._files["summary.md"] = markdown.rstrip() + "\n"

    @property
    def provenance(self) -> str:
        """Which data a table of dictionaries shows."""
        data, bundled_data = self.lab.data, self.lab.data.folder.parent == bundled("data")
        kind = (
            "An analogue of the paper's study, not a replication"
            if bundled_data
            else "Your own data"
        )
        return (
            f"{kind}: {data.title}, {data.encoder}, the {Path(self.preset.ontology).stem} "
            f"ontology (preset {self._preset_name})."
        )

    def table(
        self,
        table: str | list[str],
        metrics: Sequence[str],
        caption: str,
        *,
        rows: Mapping[str, str] | None = None,
        across: str | None = None,
        name: str | None = None,
        note: str | None = None,
        sampled: str = "patients",
        **where: Any,
    ) -> None:
        """Show a table's records beside the paper's. `name` tells apart two views of one table."""
        name, rows = name or str(table), dict(rows or {"method": "Method"})
        shown = render.Table(
            self.records(table, by_seed=False, **where),
            self.paper(name),
            metrics,
            rows,
            across,
            self.preset.retrieved,
        )
        note = " ".join(
            filter(None, (self.provenance if note is None else note, shown.legend(sampled)))
        )
        link = f"../results/{self.chapter}/{name}"
        page = shown.html(name=name, caption=caption, note=note, link=link, command=self._command)
        display({"text/html": page}, raw=True)
        self._files |= {
            f"{name}.csv": shown.wide(),
            f"{name}.tex": shown.latex(f"{caption} {note}"),
        }

    def paper(self, table: str) -> pd.DataFrame:
        """What the paper prints in one of its tables."""
        records = read_table(bundled("data", "paper.csv"))
        records = records[records["table"] == table]
        numbers = {name: pd.to_numeric(records[name]) for name in ("value", "spread")}
        return records.assign(**numbers, low=float("nan"), high=float("nan"), split="", seed="")

    def figure(self, figure: Figure, caption: str, alt: str) -> None:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
        png = base64.b64encode(image.getvalue()).decode()
        display({"text/html": render.figure_html(png, caption, alt)}, raw=True)

    def check(self, *tables: str) -> None:
        """Compare trained figures with the published ones. nbval reads the sentence shown."""
        if self.preset != Preset():
            return self._aside("Not compared with the published figures: the settings differ.")
        fresh = published = self.manifest.frame()
        if not os.environ.get("HARP_UPDATE"):
            path = bundled("book", "results", self.chapter, "manifest.csv")
            published = read_manifest(path) if path.exists() else fresh[:0]
        count, lines = departures(*(f[f["table"].isin(tables)] for f in (fresh, published)))
        if not count:
            raise ValueError(f"There is nothing to check in {tables}.")
        if not lines:
            return self._aside(
                f"All {count} checked figures are within tolerance of the published ones."
            )
        listed = "\n".join(f"- {plain(line)}" for line in lines[:10])
        return self.say(
            f"**{len(lines)} of {count} figures depart from the published ones.**\n\n{listed}"
        )

    def _aside(self, text: str) -> None:
        self.say(f'<small class="harp-check">{text}</small>')

    def save(self) -> None:
        """Write this chapter's part of the manifest, with its settings and downloads."""
        about: dict[str, Any] = {"harp_core_version": __version__, "command": self._command}
        about["device"] = self.lab.device
        about["settings"] = {n: v for n, v in asdict(self.preset).items() if n in PARAMETERS}
        with whole_folder(self._folder, "results") as folder:
            write_table(self.manifest.frame(), folder / "manifest.csv")
            write_json(folder / "settings.json", about)
            for name, content in self._files.items():
                if isinstance(content, str):
                    (folder / name).write_text(content, encoding="utf-8")
                else:
                    write_table(content, folder / name)
