# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does it hold at the paper's width, on a vision–language encoder?
#
# The paper reads a 3,072-wide layer of BiomedCLIP {cite:p}`zhang2023`
# into 2,048 atoms. The other chapters use DINOv2,
# which is a quarter as wide and has seen no text. Here the features are the same layer of SigLIP
# {cite:p}`zhai2023`, a
# vision–language model with BiomedCLIP's architecture but **no medical training**, on OpenI's
# frontal images. The dictionary has the paper's size, and so fewer atoms than features. If the book's
# small effect came from its narrow, text-blind encoder, it should grow here.
#
# This chapter always uses that bundled set and the chest ontology, and 2,048 atoms unless you give `atoms`.
# The other settings are the preset's.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.experiments.claims import REWIRED, SHUFFLED, Evidence
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
atoms: Optional[int] = None  # Dictionary size d.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
epochs: Optional[int] = None  # Passes over the training rows.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %%
from harp_tools.study import Study, arm
from harp_tools.study.experiments.assignments import assignments
from harp_tools.study.experiments.probes import ceiling
from harp_tools.study.experiments.retrieval_bounds import blind_lists

study = Study("siglip", globals())

# %%
wide = study.variant(data="openi-siglip", ontology="chest", external=(), atoms=atoms or 2048)
unaligned, baseline, harp = arms = [arm("plain"), arm("atom-euclidean"), arm("harp")]
wide.score("siglip-table-1", arms, "cfs", "dw", "auroc")
wide.compare("siglip-tests", [unaligned, harp], "cfs", against=baseline)
blind_lists(wide, "siglip-table-1")
ceiling(wide, "siglip-table-1")

# %% [markdown]
# **How to read it.** It has the columns of [Table 1](fragmentation.ipynb). Look for a larger drop in
# CFS, and then for whether the random sets drop with it.

# %% tags=["hide-input", "nbval-ignore-output"]
size = f"m = {wide.data.features.shape[1]:,} and d = {wide.preset.atoms:,}"
wide.table("siglip-table-1", CFS, f"Table 1 on SigLIP, at {size}.", name="table-1")
wide.table(
    "siglip-table-1",
    ["dw", "dw_own", "mse", "auroc"],
    "Table 1's other columns on SigLIP, with the bounds of retrieval and of the probes.",
    name="table-1-retrieval",
)
wide.table(
    "siglip-tests",
    ["cfs_change", "cfs_lower", "cfs_p"],
    "Each method against the atom-Euclidean baseline, on SigLIP.",
    name="table-1-tests",
)

# %% tags=["remove-input"]
study.check("siglip-table-1", "siglip-tests")

# %% [markdown]
# ## The controls
#
# These are [the controls](controls.ipynb) of the main study, and [the variant that collapses](collapse.ipynb).
# No verdict uses the constant target, so it runs at the first seed only.

# %%
shuffled, rewired = arm("harp", control="shuffled"), arm("harp", control="rewired")
constant, collapsing = arm("harp", control="constant", seeds=1), arm("atom-poincare")
wide.score("siglip-controls", [baseline, harp, shuffled, constant, rewired, collapsing])
wide.compare("siglip-controls", [harp, shuffled, rewired, collapsing], against=baseline)
wide.compare("siglip-controls", constant, against=arm("atom-euclidean", seeds=1))
assignments(wide, "siglip-controls", [baseline, collapsing])

# %% tags=["hide-input", "nbval-ignore-output"]
wide.table(
    "siglip-controls",
    [*CFS, "cfs_change", "entropy"],
    "The controls on SigLIP. The change is against the baseline.",
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.4)
plots.dots(axes, study.records("siglip-controls", metric="cfs_change"))
axes.axvline(0, color=plots.GREY, linestyle=":")
study.figure(
    figure,
    "CFS against the baseline's on SigLIP, with 95% intervals over patients and seeds.",
    "Dot plot of the relative change in CFS for HARP and each control.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
e = Evidence(study, "siglip-controls", wide.data.title)
table_1 = Evidence(study, "siglip-table-1", wide.data.title)
study.say(
    f"""
    With a wider encoder, SigLIP, at λ<sub>s</sub> = {wide.preset.lambda_s:g}, HARP's CFS on OpenI's frontal images
    is **{e.told()}** the baseline's and {table_1.told(than="Plain")} the plain dictionary's. With shuffled
    targets it is {e.told(SHUFFLED)} the baseline's.
    """,
    summary=True,
)
study.say(f"""
    HARP's change from the baseline has the interval {e.interval("cfs_change")}. A constant target changes
    the baseline's CFS by {e.text("cfs_change", constant.label)}, and a rewired ontology by
    {e.text("cfs_change", REWIRED)}. HARP's concepts differ from random sets by {e.text("cfs_excess")}. Target
    explained is {e.text("target_explained")}; at 0 or below, the cause is untestable.

    There are {len(wide.data.select("train")):,} training rows for {wide.preset.atoms:,} atoms, so a head
    can memorise its targets. [The readings](readings.ipynb) try noise as a remedy. A wider encoder is
    not a medical one: none of this shows what BiomedCLIP's features can predict.
""")

# %% tags=["remove-input"]
study.check("siglip-controls")
study.save()

# %% [markdown]
# ## What follows
#
# A larger drop is the reports' doing only if the controls lose it, and [another weight](number.ipynb)
# changes its size too. Either way, SigLIP has seen no radiology: this narrows the gap to the paper's
# encoder, and does not close it. [Your downloads](../downloads.md) run BiomedCLIP itself.
