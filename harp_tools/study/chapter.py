"""What a notebook talks to: its settings, its runs, its manifest and its page."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython import get_ipython
from matplotlib.figure import Figure
from pydantic_core import to_jsonable_python
from torch import Tensor

from harp_core import HarpError, __version__
from harp_core.ontology import Ontology
from harp_tools.io.data import Data
from harp_tools.io.files import bundled, write_json
from harp_tools.io.outputs import Output
from harp_tools.io.tables import write_table
from harp_tools.render.columns import column
from harp_tools.runs.lab import Arm, Lab
from harp_tools.runs.presets import PARAMETERS, Preset, changes, convert, origin, resolve, vary
from harp_tools.runs.scored_rows import ScoredRows
from harp_tools.study import measure, published, sweeps
from harp_tools.study.arms import Arms, as_arms
from harp_tools.study.display import plots, tables
from harp_tools.study.display.page import Page, in_notebook
from harp_tools.study.manifest import KEY, Manifest, select
from harp_tools.study.namespace import (
    changed,
    command,
    given_parameters,
    own_parameters,
    resolved,
    without_place,
)
from harp_tools.study.published import aside
from harp_tools.study.result import Result


def _log(message: str) -> None:
    """To the kernel's terminal, since a cell's output becomes part of the book."""
    getattr(get_ipython(), "log", logging.getLogger(__name__)).warning(message)


class Study:
    """A notebook's settings, runs and results.

    Make it in the cell after the parameters, as `Study("name", globals())`, or give it a mapping
    of parameters. A name that is neither the preset's nor declared with a type is refused.
    It replaces no saved results of other parameters, unless the parameter `overwrite` is true.
    """

    def __init__(self, chapter: str, namespace: Mapping[str, Any] | None = None) -> None:
        #: The chapter's own parameters, each in its declared type.
        self.parameters = own_parameters(namespace or {})
        given = given_parameters(namespace or {})
        name = str(given.pop("preset", "open"))
        overwrite = convert("overwrite", given.pop("overwrite", False), bool)
        #: The `Preset`, with the given parameters applied.
        self.preset = resolved(name, given)
        self._asked = self.preset  # a variant's results are still those of these settings
        self._namespace = namespace if isinstance(namespace, dict) else {}
        # papermill passes `2e-3` and `false` as text, and the notebook may read its variables.
        declared = given.keys() & self._namespace.get("__annotations__", {})
        self._namespace.update(self.parameters | {n: getattr(self.preset, n) for n in declared})
        device = os.environ.get("HARP_DEVICE") or "auto"
        self.chapter = chapter
        self.lab = Lab(self.preset, device, os.environ.get("HARP_SCHEDULER") or None, _log)
        self._own = to_jsonable_python({n: without_place(v) for n, v in self.parameters.items()})
        self._long = bool(self._own.pop("long", False))  # it decides if a figure is made, not what
        asked = changes(self.preset, resolve(name))
        self._rerun = partial(command, chapter, name, asked | self._own)
        self._preset_name = Path(name).stem + (", changed" if asked else "")
        self._updating = bool(os.environ.get("HARP_UPDATE"))
        defaults = published.parameters(chapter)
        own = {name: value for name, value in self._own.items() if value != defaults.get(name)}
        self._as_published = self.preset == Preset() and own.keys().isdisjoint(defaults)
        self.manifest = Manifest(chapter, self._preset_name, {} if self._updating else own)
        self.manifest = self.manifest.under(changed(self.preset))
        folder = Path(os.environ.get("HARP_RESULTS", "harp-results")) / chapter
        self._output = Output(
            folder,
            "results",
            origin=origin(self.preset, self.parameters),
            overwrite=overwrite,
            remedy="Name another folder in HARP_RESULTS, or set the parameter overwrite to true.",
        )
        if in_notebook():  # a notebook ends by saving, and a script may never save
            self._output.check()
        # A page of the book keeps its links, also when it is rerun unchanged where it lies.
        beside = Path("..", "results", chapter)
        in_book = os.environ.get("HARP_BOOK") or (self._as_published and beside.is_dir())
        self._page = Page(beside if in_book else Path(os.path.relpath(folder)))
        self._stored: dict[Any, tuple[str, pd.DataFrame]] = {}  # by table: its note and records

    def variant(self, **changes: Any) -> "Study":
        """This study with other parameters, such as another `data`, ontology or embedding.

        Both record into one manifest, so give their arms other tables, labels or items.
        """
        other = copy(self)
        other.preset = vary(self.preset, changes)
        other.lab = self.lab.variant(other.preset)
        other.manifest = self.manifest.under(changed(other.preset))
        vars(other).pop("names", None)
        return other

    @property
    def fingerprint(self) -> object:
        return self.preset, self.parameters  # what it stands for in a user's method

    @property
    def data(self) -> Data:
        """The training corpus."""
        return self.lab.data

    @property
    def ontology(self) -> Ontology:
        """The preset's."""
        return self.lab.ontology

    @cached_property
    def names(self) -> list[str]:
        """What a page may call each of the ontology's concepts."""
        return self.preset.names(self.ontology)

    def corpus(self, name: str) -> Data:
        """A DATA folder or bundled set, such as one of `preset.external`."""
        return self.lab.corpus(name)

    def prototypes(self) -> Tensor:
        """(V, r) concept embeddings at c = 1. They are trained once, and cached."""
        return self.lab.prototypes()

    def _arms(self, arms: Arms) -> list[Arm]:
        """No run may use another value of a parameter than the one that the results record."""
        for name, value in self.parameters.items():
            if self._namespace.get(name, value) != value:
                raise HarpError(f"{name} was {value!r} when the Study was made. Make it again.")
        return as_arms(arms)

    def train(self, arms: Arms) -> None:
        """Train each arm at each seed, unless it is cached or another process is at it."""
        self.lab.prepare(self._arms(arms))

    def run(
        self,
        arm: Arm | str,
        *,
        seed: int | None = None,
        split: str | None = None,
        corpus: str | None = None,
    ) -> Result:
        """An arm's dictionary, codes and targets at one seed, by default the first.

        The rows are by default the training corpus's test rows, or all of another `corpus`.
        """
        (one,) = self._arms(arm)
        if seed is not None:
            one = one._replace(changes={**one.changes, "seed": seed})
        return Result._of(self.lab.runs(one)[0], ScoredRows.of(self.lab, corpus, split))

    def runs(
        self, arm: Arm | str, *, split: str | None = None, corpus: str | None = None
    ) -> list[Result]:
        """As `run`, for every seed."""
        ((_, runs),) = measure.each(self.lab, self._arms(arm))
        return [Result._of(run, ScoredRows.of(self.lab, corpus, split)) for run in runs]

    def score(
        self,
        table: str,
        arms: Arms,
        *metrics: str,
        corpus: str | None = None,
        split: str | None = None,
        min_support: int | None = None,
        view: str | None = None,
    ) -> None:
        """Record metrics of each arm under `table`: for each seed, and as their mean.

        `cfs`, the default, brings `cfs_null`, `cfs_unit`, `live`, `always_on`, `fvu` and `mse`.
        `dw` brings `recall`. A method with a head on its codes also gets `target_explained` and
        `dw_own`. `auroc` is the probes' on the whole code, and `best_atom` that of each concept's
        best atom. A `view`, in lower case, keeps only its rows; the last two do not take one.
        """
        scope, chosen = measure.Scope(corpus, split, min_support, view), self._arms(arms)
        for metric in measure.find(metrics).values():
            measure.score(self.lab, self.manifest, table, chosen, metric, scope)

    def compare(
        self, table: str, arms: Arms, *metrics: str, against: Arm | str, corpus: str | None = None
    ) -> None:
        """Record each arm's `METRIC_change` from a baseline, paired by seed and by patient.

        Those of `cfs` and `mse` are relative; any other, such as that of `fvu`, is a difference.
        `cfs` and `dw` also get the paper's tests, as `cfs_p` and `dw_p`.
        """
        (baseline,), scope, chosen = self._arms(against), measure.Scope(corpus), self._arms(arms)
        for name, metric in measure.find(metrics).items():
            measure.compare(self.lab, self.manifest, table, chosen, baseline, name, metric, scope)

    def sweep(
        self, table: str, methods: Arms, *metrics: str, split: str | None = None, **values: Any
    ) -> pd.DataFrame:
        """Score one parameter's values, as in `sweep("t", ["plain", "harp"], k=[16, 32])`.

        A method's name brings its controls, and an arm comes alone. It shows a plot and a table,
        and returns what `TABLE.csv` holds: a row for each method and value, with CFS, all that
        comes with it, any further `metrics`, and their spreads over seeds. `cfs_change` is from
        the first plain arm at the same value, for the arms that have its seeds.
        """
        arms, scored = self._arms(sweeps.with_controls(methods)), [*measure.find(["cfs", *metrics])]
        points, (name, *_) = sweeps.plan(self.lab, arms, scored, values), values
        if table not in self._stored:
            sweeps.score(points.values(), self.manifest, table, scored, measure.Scope(split=split))
        where: dict[str, Any] = {"method": [one.label for one in arms], "item": list(points)}
        frame = sweeps.tidy(self.records(table, **where), name, points, scored)
        note = " ".join(dict.fromkeys(self._provenance(point.lab) for point in points.values()))
        shown, rows = [*dict.fromkeys([*sweeps.SHOWN, *scored])], {"method": "Method", "item": name}
        self.figure(
            plots.against_error(frame, name),
            f"CFS against unexplained variance as {name} varies. Lower left is better.",
            f"CFS against unexplained variance, with a line for each method along {name}.",
            name=f"{table}-plot",
        )
        self.table(table, shown, sweeps.caption(frame, name, split), rows=rows, note=note, **where)
        self.attach(f"{table}.csv", frame)
        return frame

    def record(self, table: str, metric: str, value: Any, *, runs: Any = (), **fields: Any) -> None:
        """Record a figure, some text, or an array of replicates, which gives an interval.

        With the `runs` that it comes from, `value` has one of those for each of their seeds.
        `fields` are the manifest's `method`, `item`, `dataset`, `split` and `count`.
        """
        if not (made := [result._run for result in runs]):
            return self.manifest.add(table, metric, value, **fields)
        if len(value) != len(keys := measure.sources(made)):
            raise HarpError(f"There are {len(value)} values of {metric} for {len(keys)} seeds.")
        return self.manifest.add_seeds(table, metric, value, keys, **fields)

    def recall(self, *tables: str) -> bool:
        """Enter these tables' figures from `make long`, unless a parameter asks for a fresh run.

        Returns whether it did. A figure that this run has recorded already stays.

        :meta private:
        """
        if self._long or not self._as_published:
            return False
        stored, maker = published.long_figures(self.chapter)
        fresh = stored.set_index(KEY).index.isin(self.manifest.frame().set_index(KEY).index)
        stored = stored[stored["table"].isin(tables) & ~fresh]
        for record in stored.to_dict("records"):
            fields = {str(name): value for name, value in record.items()}
            text, number = fields.pop("text"), fields.pop("value")
            self.manifest.add(value=text or number, **fields)
        note = f"Stored figures, made by {maker}."
        self._stored |= {name: (note, part) for name, part in stored.groupby("table")}
        self.say(aside(f"{note} They are too slow for every build: see `make long`."))
        return True

    def records(
        self, table: str | list[str], *, by_seed: bool = False, **where: Any
    ) -> pd.DataFrame:
        """The summary records of a table that match, or each seed's."""
        return select(self.manifest.frame(), by_seed=by_seed, table=table, **where)

    def value(self, table: str, metric: str, **where: Any) -> float:
        """The one summary figure that matches."""
        found = self.records(table, metric=metric, **where)["value"]
        if len(found) != 1:
            raise HarpError(f"{table} has {len(found)} records of {metric} with {where}, not one.")
        return float(found.iloc[0])

    def by_seed(self, table: str, metric: str, **where: Any) -> np.ndarray:
        """Each seed's figure."""
        return self.records(table, by_seed=True, metric=metric, **where)["value"].to_numpy()

    def text(self, table: str, metric: str, **where: Any) -> str:
        """A figure for the prose, rounded as in its table."""
        return tables.number(self.value(table, metric, **where), metric)

    def interval(self, table: str, metric: str, **where: Any) -> str:
        """That figure's 95% interval, as text."""
        self.value(table, metric, **where)  # refuses all but one record
        limits = self.records(table, metric=metric, **where).iloc[0][["low", "high"]]
        return " to ".join(tables.number(limit, metric) for limit in limits)

    def say(self, markdown: str, *, summary: bool = False) -> None:
        """Show prose with computed numbers. A `summary` is also saved, as summary.md."""
        markdown = "\n".join(line.strip() for line in markdown.strip().splitlines()) + "\n"
        self._page.say(markdown)
        if summary:
            self.summarise(markdown)

    def summarise(self, markdown: str) -> None:
        """Save this chapter's answer as summary.md, which its page includes at the top.

        :meta private:
        """
        self.attach("summary.md", markdown.rstrip() + "\n")

    def attach(self, name: str, content: str | pd.DataFrame) -> None:
        """Save a file with this chapter's results.

        :meta private:
        """
        self._page.files[name] = content

    @property
    def provenance(self) -> str:
        """Which data a table of dictionaries shows.

        :meta private:
        """
        return self._provenance(self.lab)

    def _provenance(self, lab: Lab) -> str:
        data, least = lab.data, lab.preset.min_support
        ours = data.folder.parent == bundled("data")
        kind = "An analogue of the paper's study, not a replication" if ours else "Your own data"
        about = [data.title, data.encoder, lab.ontology_name]
        about += [f"τ = {least}"] if least != Preset.min_support else []
        return f"{kind}: {', '.join(about)} (preset {self._preset_name})."

    def table(
        self,
        table: str | list[str],
        metrics: Sequence[str],
        caption: str,
        *,
        more: Sequence[str] = (),
        rows: Mapping[str, str] | None = None,
        across: str | None = None,
        name: str | None = None,
        note: str | None = None,
        sampled: str = "patients",
        main: bool = False,
        **where: Any,
    ) -> None:
        """Show these metrics of a table's records, beside the paper's where it has the table.

        `more` metrics go in the CSV download only. `rows` gives the fields that label a row, with
        their headings, and `across` a field that groups the columns. `name` tells apart two views
        of one table. `harp reproduce` ends by printing the `main` table, or else the first.
        """
        name, rows = name or str(table), dict(rows or {"method": "Method"})
        metrics = [metrics] if isinstance(metrics, str) else metrics
        every = [*dict.fromkeys([*metrics, *([more] if isinstance(more, str) else more)])]
        records = self.records(table, by_seed=False, **where)
        for metric in every:
            column(metric)
        if not records["metric"].isin(metrics).any():
            raise HarpError(f"{table} has no record of {', '.join(metrics)}. Score it first.")
        paper, retrieved = self.paper(name), self.preset.retrieved
        shown = tables.Table(records, paper, metrics, rows, across, retrieved)
        whole = tables.Table(records, paper, every, rows, across, retrieved)
        stored = {self._stored[one][0] for one in records["table"].unique() if one in self._stored}
        note = " ".join([self.provenance if note is None else note, *stored])
        rerun = self._rerun(long=self._long or bool(stored))
        self._page.table(shown, name, caption, note, sampled, rerun, main)
        self.attach(f"{name}.csv", whole.wide())

    def paper(self, table: str) -> pd.DataFrame:
        """What the paper prints in one of its tables.

        :meta private:
        """
        return published.paper(table)

    def figure(self, figure: Figure, caption: str, alt: str, *, name: str | None = None) -> None:
        """Show a matplotlib figure, with the text that stands in for it.

        It is saved as `name`, or `figure-1` and so on, in SVG and PDF.
        """
        self._page.figure(figure, name, caption, alt)

    def check(self, *tables: str) -> None:
        """Compare trained figures with the published ones. nbval reads the sentence shown.

        :meta private:
        """
        if not (self._as_published or (self._updating and self._asked == Preset())):
            self.say(aside("Not compared with this book's last run: the settings differ."))
            return
        fresh = self.manifest.frame()
        reference = fresh if self._updating else published.figures(self.chapter)
        stored = pd.concat([fresh[:0], *(records for _, records in self._stored.values())])
        self.say(published.comparison(tables, fresh=fresh, reference=reference, stored=stored))

    def save(self) -> None:
        """Write this chapter's part of the manifest, with its settings and downloads."""
        about: dict[str, Any] = {"harp_core_version": __version__, "device": self.lab.device}
        about["command"] = self._rerun(long=self._long)
        about["settings"] = {name: without_place(getattr(self._asked, name)) for name in PARAMETERS}
        with suppress(HarpError):  # some chapters read no corpus
            about["ontology"] = self.lab.ontology_name
        about |= {"parameters": self._own} if self._own else {}
        with self._output.folder() as folder:
            write_table(self.manifest.rounded(), folder / "manifest.csv")
            write_json(folder / "settings.json", about)
            self._page.write(folder)
