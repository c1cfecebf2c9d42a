# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where does the paper's number come from?
#
# ## The design
#
# This section was committed before the chapter first ran. It is not blind: rough pilots came
# first, saw the validation and test rows, and suggested both the hypothesis and the grid.
#
# The *drop* is how far a method's CFS lies below the plain dictionary's, in the same setting, at
# the same length and seed. The hypothesis has three sentences.
#
# | Sentence | It is refuted if |
# |---|---|
# | 1. The drop's size is set by the length of training, and by the weight of alignment against reconstruction, which the input's scale decides. | **Length:** in a set's best setting, the drop grows by less than 10 points from the first length to the last, at any seed. **Weight:** in any series of the grid, the last drop fails to grow as the scale falls or λ<sub>s</sub> rises. **Nothing else:** noise, the embedding or the labels' source, changed alone, halves a drop of 20% or more. |
# | 2. It needs no true labels. | In a deciding setting with a drop of 10% or more, shuffled targets give less than half of it. |
# | 3. True labels add to it only where the features can predict them. | In a deciding setting, true targets beat shuffled ones, with the 95% interval clear of 0, while target explained is 0 or below. |
#
# - **The grid** below runs at one seed, on OpenI and CIFAR-100, for plain, the baseline, HARP and
#   shuffled targets. Each run is scored at 500, 1,000, 2,000 and 4,000 steps.
# - **The deciding settings** run at three seeds. Each set has two, chosen by HARP's last drop on
#   the validation rows: the best of all, and the best that departs from nothing that the paper states.
# - **A smaller scale counts as the same as larger weights** if their drops are within 10 points.
# - **Equal reconstruction and live atoms:** each HARP run also faces the plain dictionary, of any
#   size and scale, that is nearest to it in both on the validation rows.
# - **Larger sizes**, on OpenI at one seed: "Scale 0.3", which has about the paper's MSE, at the
#   book's size and the paper's; and the best setting of all at the book's size.
# - **The mechanism** is sought in OpenI's best setting. A pull towards the targets' common offset
#   would survive a constant target. A cost of the head's noise would survive random targets with
#   no ball, and would vanish with a slower head. Anything further is exploration, and says so.

# %% tags=["parameters"]
preset: str = "open"  # `open`, `paper`, or a YAML file of parameters.

# %%
from harp_tools.runs.presets import PAPER_EMBEDDING, Preset
from harp_tools.study import Study

study = Study("number", globals())

# %%
weight, penalty = study.preset.lambda_s, study.preset.lambda_sp
shared = PAPER_EMBEDDING | {"head_init": "torch"}
small = {"atoms": 512, "batch_size": 128}  # on the features' first 192 principal components
noisy, ours = {"noise": 0.5}, {name: getattr(Preset, name) for name in PAPER_EMBEDDING}
grid = {
    "Scale 1": {"input_scale": 1},
    "Scale 0.3": {"input_scale": 0.3},
    "Scale 0.15": {"input_scale": 0.15},
    "Scale 1, noise": {"input_scale": 1} | noisy,
    "Scale 0.3, noise": {"input_scale": 0.3} | noisy,
    "Scale 0.15, noise": {"input_scale": 0.15} | noisy,
    "λ_s × 44": {"lambda_s": weight / 0.15**2},
    "λ_s × 11, noise": {"lambda_s": weight / 0.3**2} | noisy,
    "λ_s × 44, noise": {"lambda_s": weight / 0.15**2} | noisy,
    "Both weights, noise": {"lambda_s": weight / 0.15**2, "lambda_sp": penalty / 0.15} | noisy,
    "Scale 0.15, our embedding": {"input_scale": 0.15} | ours,
    "Scale 0.15, noise, our embedding": {"input_scale": 0.15} | noisy | ours,
}
# On OpenI, these also run on every concept that a report mentions, denied or not.
mentioned = ["Scale 0.3", "Scale 0.15", "Scale 0.15, noise"]
