# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it the metric, or the granularity?
#
# HARP differs from its baseline in two ways at once: it aligns samples rather than atoms, and it
# measures Poincaré rather than Euclidean distance. The paper names the full two-by-two as its main
# gap. Here are [all four cells](objective.ipynb), at the same weight $\lambda_s$.

# %% tags=["remove-cell"]
from typing import Optional

from harp_tools.study import measure
from harp_tools.study.chapter import Study
from harp_tools.study.display import plots
from harp_tools.study.display.prose import relative
from harp_tools.study.experiments import controls as diagnostics
from harp_tools.study.measure import CFS, arm

# %% tags=["parameters", "hide-input"] mystnb={"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}
preset: str = "open"
data: Optional[str] = None
curvature: Optional[float] = None
lambda_s: Optional[float] = None
seeds: Optional[int] = None

# %% tags=["remove-cell"]
study = Study("factorial", globals())

# %% tags=["hide-input", "nbval-ignore-output"]
arms = [arm(m) for m in ("plain", "atom-euclidean", "atom-poincare", "sample-euclidean", "harp")]
measure.fragmentation(study, "factorial", arms)
measure.retrieval(study, "factorial", arms)
study.table(
    "factorial",
    [*CFS, "dw"],
    "The four cells, and the plain dictionary. The paper has no such table.",
)

# %% tags=["hide-input", "nbval-ignore-output"]
diagnostics.factorial(study, "effects")
study.table(
    "effects",
    ["effect"],
    "Main effects, averaged over the other factor. The interaction is how much more the Poincaré "
    "metric changes CFS for samples than for atoms.",
    rows={"method": "Contrast"},
)

# %% [markdown]
# Squared Poincaré distances are many times larger than Euclidean ones, so the same $\lambda_s$ pulls
# harder in the ball. To separate the metric from its scale, we raise the Euclidean weight until the
# two alignment terms are equal at the first training step.

# %% tags=["hide-input", "nbval-ignore-output"]
matched = diagnostics.matched_weight(study)
extra = arm("sample-euclidean", "Sample Euclidean, matched", lambda_s=matched)
measure.fragmentation(study, "matched", [extra, arms[-1]])
study.table(
    "matched", CFS, f"Sample-level alignment at equal strength: a Euclidean λ_s of {matched:g}."
)

# %% tags=["hide-input", "nbval-ignore-output"]
figure, axes = plots.canvas(height=2.6)
records = study.records(["factorial", "matched"], metric="cfs").drop_duplicates("method")
plots.dots(axes, records)
study.figure(
    figure,
    "CFS in each cell, with 95% intervals over patients.",
    "Dot plot of CFS for each method.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
cfs = records.set_index("method")["value"]
study.say(f"""
    Aligning samples rather than atoms changes CFS by
    {study.text("effects", "effect", method="Samples, against atoms")}, and the Poincaré metric by
    {study.text("effects", "effect", method="Poincaré, against Euclidean")}. At the same weight,
    HARP's CFS is {relative(cfs["HARP"], cfs["Sample Euclidean"])} the sample-Euclidean cell's; at
    the same strength, it is {relative(cfs["HARP"], cfs[extra.label])}.
""")

# %% tags=["remove-input"]
study.check("factorial", "effects", "matched")

# %% tags=["remove-cell"]
study.save()
