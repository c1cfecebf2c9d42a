# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What is measured, and on which data?
#
# The paper's radiographs, MIMIC-CXR {cite:p}`johnson2019`, and its concepts, UMLS
# {cite:p}`bodenreider2004`, both need a licence. The `open` preset uses data that anyone may download, so
# it is an *analogue* of the paper's study, not a replication.
#
# ```{include} ../results/data/summary.md
# ```

# %% tags=["remove-cell"]
from itertools import compress
from typing import Optional

from harp_core.ontology import fold
from harp_tools.io.data.restricted import LEAST, count
from harp_tools.study.display.prose import listed, plain

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
data: Optional[str] = None  # The DATA folder or bundled set that trains the dictionaries.
external: Optional[str] = None  # Other corpora to score on, joined by commas.
ontology: Optional[str] = None  # An OBO file, the bundled `chest`, or `auto` to suit the data.
min_support: Optional[int] = None  # τ, the rows that a concept needs to be scored.

# %% tags=["hide-input"]
from harp_core.sampling import supported
from harp_tools.study import Study

study = Study("data", globals())
corpora = [study.data, *map(study.corpus, study.preset.external)]
for corpus in corpora:
    matrix, known, *_ = corpus.labels(study.ontology)
    split = "test" if corpus.folder == study.data.folder else "all"
    rows = [row for row in corpus.select(split) if known[row]]
    figures = {
        "rows": len(rows),
        "patients": len(set(corpus.patients[rows])),
        "concepts": (matrix[rows].sum(axis=0) >= study.preset.min_support).sum(),
        "source": corpus.concept_source,
    }
    for metric, value in figures.items():
        study.record("table-10", metric, value, dataset=corpus.title, split=split, count=len(rows))

study.table(
    "table-10",
    ["rows", "patients", "concepts", "source"],
    "Table 10. The rows that are scored. A supported concept has at least "
    f"{study.preset.min_support} of them. Shaded columns hold the paper's own figures.",
    rows={"dataset": "Corpus"},
)

# %% [markdown]
# The open corpora are OpenI {cite:p}`demner2016`, NIH's ChestX-ray14 {cite:p}`wang2017` and Kermany's
# {cite:p}`kermany2018`, encoded by DINOv2 {cite:p}`oquab2023`; see the [data card](../data-card.md). The
# paper also tests on CheXpert {cite:p}`irvin2019`. Rows whose concepts are unknown are never scored.
#
# ## How the rows are split
#
# No patient is in two splits: such a table is refused when it is read. A row with no concept is a
# normal study. It trains the dictionary, and is masked from the alignment loss.

# %%
for corpus in corpora:
    (matrix, known, _, unmapped), usable = corpus.labels(study.ontology), corpus.select("all")
    study.record("splits", "unmapped", len(unmapped), dataset=corpus.title)
    for split in ("train", "val", "test"):
        rows = usable[corpus.split[usable] == split]
        figures = {
            "rows": len(rows),
            "patients": len(set(corpus.patients[rows])),
            "unknown": (~known[rows]).sum(),
            "empty": (known[rows] & (matrix[rows].sum(axis=1) == 0)).sum(),
        }
        for metric, value in figures.items():
            study.record("splits", metric, value, dataset=corpus.title, split=split)

# %% tags=["hide-input"]
study.table(
    "splits",
    ["rows", "patients", "empty", "unknown"],
    "Rows and patients in each split.",
    rows={"dataset": "Corpus", "split": "Split"},
)

# %% tags=["remove-input"]
for corpus in corpora:
    title, unmapped = plain(corpus.title), corpus.labels(study.ontology).unmapped
    if corpus.notes:  # a note can quote a row, so the page only counts them
        study.say(f"{title} was read with {len(corpus.notes)} notes, which `harp train` prints.")
    if unmapped:
        written, lacking = corpus.labels(), set(map(fold, unmapped))
        shared = compress(written.names, count(written.matrix, corpus.people) >= LEAST)
        study.say(f"""
            The ontology lacks {len(unmapped)} of the labels of {title}. Those that {LEAST} patients share:
            {listed(label for label in shared if fold(label) in lacking)}.
        """)

# %% [markdown]
# ## The supported concepts
#
# CFS rises with the number of rows that it pools, so it is only scored where there are enough. A
# concept does not inherit the rows of its descendants. Where a study has several views, it gives
# several rows, so patients are the better measure of how much evidence there is.

# %%
rows, labels = study.data.select("test"), study.data.labels(study.ontology).matrix
present = {
    v: rows[labels[rows][:, [v]].nonzero()[0]]
    for v in supported(labels[rows], study.preset.min_support)
}
for v, own in sorted(present.items(), key=lambda pair: -len(pair[1])):
    at = {"dataset": study.data.title, "split": "test", "item": study.names[v]}
    study.record("support", "rows", len(own), **at)
    study.record("support", "patients", len(set(study.data.patients[own])), **at)

# %% tags=["hide-input"]
study.table(
    "support",
    ["rows", "patients"],
    f"The supported concepts among the test rows of {study.data.title}.",
    rows={"item": "Concept"},
)

# %% tags=["remove-cell"]
images, people, frequent = (
    study.text("table-10", m, dataset=study.data.title, split="test")
    for m in ("rows", "patients", "concepts")
)
study.summarise(
    f"Dictionaries train on part of {plain(study.data.title)}, and are scored on another: **{images} "
    f"images of {people} patients**, in which {frequent} concepts are frequent enough to measure. "
    f"Sets that no dictionary trains on: {listed(c.title for c in corpora[1:])}."
)
study.save()

# %% [markdown]
# ## What follows
#
# A corpus of this size can show a change of a few percent in CFS, but it may be too small for a head
# to learn the reports. [The positive controls](positive.ipynb) test that, and [your
# downloads](../downloads.md) can replace the corpus.
