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
# Most of HARP's chapters take their image features from DINOv2, which is a quarter as wide as the paper's
# encoder and has seen no text. Here they come from SigLIP {cite:p}`zhai2023`, a model trained on captioned
# images, which has the architecture of the paper's BiomedCLIP {cite:p}`zhang2023` but **no medical training**.
#
# ```{include} ../results/siglip/summary.md
# ```

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study.display import plots
from harp_tools.study.display.prose import introduced, relative
from harp_tools.study.experiments.claims import SHUFFLED, Evidence
from harp_tools.study.experiments.verdicts import whether
from harp_tools.study.measure import CFS

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.
atoms: Optional[int] = None  # Dictionary size d.
wide_atoms: int = 2048  # Dictionary size on SigLIP, as in the paper. A given `atoms` replaces it.
lambda_s: Optional[float] = None  # Weight of the alignment term, for samples and atoms alike.
epochs: Optional[int] = None  # Passes over the training rows.
seeds: Optional[int] = None  # How many dictionary seeds to run, counting up from `seed`.

# %% tags=["hide-input"]
from harp_tools.study import Study, arm
from harp_tools.study.experiments.diagnostics import assignments, blind_lists, ceiling

wide_atoms = atoms or wide_atoms  # before the study, which records it
study = Study("siglip", globals())
wide = study.variant(data="openi-siglip", ontology="chest", external=(), atoms=wide_atoms)
unaligned, baseline, harp = arms = [arm("plain"), arm("atom-euclidean"), arm("harp")]
wide.score("siglip-table-1", arms, "cfs", "dw", "auroc")
wide.compare("siglip-tests", [unaligned, harp], "cfs", against=baseline)
blind_lists(wide, "siglip-table-1")
ceiling(wide, "siglip-table-1")

shuffled, rewired = arm("harp", control="shuffled"), arm("harp", control="rewired")
constant, collapsing = arm("harp", control="constant", seeds=1), arm("atom-poincare")
wide.score("siglip-controls", [baseline, harp, shuffled, constant, rewired, collapsing])
wide.compare("siglip-controls", [harp, shuffled, rewired, collapsing], against=baseline)
wide.compare("siglip-controls", constant, against=arm("atom-euclidean", seeds=1))
assignments(wide, "siglip-controls", [baseline, collapsing])

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.4)
plots.dots(axes, study.records("siglip-controls", metric="cfs_change"), mark=0)
study.figure(
    figure,
    "Atoms per finding (CFS) against the baseline's, with 95% intervals over patients and seeds. If "
    "the reports were the cause, the shuffled control would lie on the dotted line.",
    "Dot plot of the relative change in CFS for HARP and each control.",
)
wide.table(
    "siglip-controls",
    ["cfs", "cfs_null", "cfs_change", "target_explained"],
    "The controls on SigLIP. The change is against Atom Euclidean, the baseline.",
    more=[*CFS, "entropy"],
)

# %% tags=["remove-input", "nbval-ignore-output"]
e = Evidence(study, "siglip-controls", wide.data.title)
study.say(f"""
    These are [the controls](controls.ipynb) of the main study, and [the variant that collapses](collapse.ipynb).
    No verdict uses the constant target, so it runs at the first seed only. HARP's concepts differ from
    random sets by {e.text("cfs_excess")}, and the baseline's by {e.text("cfs_excess", baseline.label)}.
    There are {len(wide.data.select("train")):,} training rows for
    {wide.preset.atoms:,} atoms, so a head can memorise its targets.
""")

# %% tags=["remove-input"]
study.check("siglip-controls")

# %% [markdown]
# The encoder, the rows and the dictionary's size all differ from [the first table's](fragmentation.ipynb),
# so we do not know which of them changes the drop. None of this shows what BiomedCLIP's features can
# predict: [your downloads](../downloads.md) run that model itself.
#
# ## The paper's first table, on SigLIP
#
# As in the paper, a 3,072-wide layer is read into 2,048 atoms by default. This chapter always
# uses OpenI's frontal images and the chest ontology. The other settings are the preset's.

# %% tags=["hide-input", "nbval-ignore-output"]
size = f"m = {wide.data.features.shape[1]:,} and d = {wide.preset.atoms:,}"
wide.table("siglip-table-1", CFS, f"Table 1 on SigLIP, at {size}.", name="table-1", main=True)
wide.table(
    "siglip-table-1",
    ["dw", "dw_own", "mse", "auroc"],
    "Table 1's other columns on SigLIP. DW@K ranks only methods that beat the lists that ignore the image.",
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

# %% tags=["remove-cell"]
paper = e.paper("table-1")["cfs", "MIMIC-CXR"]
table_1 = Evidence(study, "siglip-table-1", wide.data.title)
study.summarise(f"""\
**{whether(e.drop() > 0, "The drop holds")}.** On the frontal images of {introduced("OpenI")}, at an
alignment weight of {wide.preset.lambda_s:g}, HARP's count of atoms per finding (CFS) is
{table_1.told(than="Plain")} a plain dictionary's and **{e.told()}** that of the paper's baseline method, where
the paper has {relative(paper["HARP"], paper[baseline.label])} its baseline's.
{e.cause()}. With the reports dealt to the wrong patients,
the count is **{e.told(SHUFFLED)}** the baseline's. {e.head()}.
""")
study.attach(
    "finding.md",
    f"With the image model SigLIP at scale {wide.preset.input_scale:g}, and {wide.preset.epochs:,} passes over the "
    f"data, HARP's count on OpenI is {table_1.told(than='Plain')} "
    f"a plain dictionary's. {e.cause()}.\n",
)
study.save()
