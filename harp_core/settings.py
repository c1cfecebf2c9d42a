"""What defines one dictionary run (HARP Table 8, and the choices that the paper leaves open)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from harp_core import HarpError
from harp_core._checks import number, suggestion

if TYPE_CHECKING:
    from harp_core.methods import Definition

__all__ = ["METHODS", "Method", "Settings", "TargetSettings"]

#: The name of a built-in way to train a dictionary.
Method = Literal[
    "plain", "atom-euclidean", "atom-poincare", "sample-euclidean", "harp", "supervised", "anchored"
]
#: The names of the built-in methods.
METHODS: tuple[str, ...] = get_args(Method)
#: The settings that shape the ontology's embedding.
EMBEDDING: tuple[str, ...] = ("dimensions", "negatives", "embedding_epochs", "embedding_lr")
EMBEDDING += ("sharpness", "edges_only", "plain_rsgd")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that defines one dictionary run, apart from its data and targets."""

    method: Method | str = "harp"
    """One of `METHODS`, or a name given to `harp_core.methods.register`."""
    atoms: int = 1024
    """Dictionary size d."""
    k: int = 32
    """Atoms kept for each row."""
    epochs: int = 30
    """Passes over the training rows."""
    batch_size: int = 256
    """Rows in a step."""
    lr: float = 1e-3
    """AdamW's constant learning rate."""
    weight_decay: float = 0.01
    """AdamW's weight decay; PyTorch's default."""
    lambda_sp: float = 1e-3
    """Weight of the L1 term."""
    lambda_s: float = 1e-2
    """Weight of the alignment term, for samples and atoms alike."""
    lambda_c: float = 0.1
    """Weight of the concept loss on reserved atoms."""
    lambda_aux: float = 0.0
    """Weight of the auxiliary loss that revives dead atoms."""
    curvature: float = 1.0
    """Curvature c of the ball."""
    reduction: Literal["mean", "sum"] = "mean"
    """Squared error is the `mean` over dimensions, or the `sum` of equation 2."""
    centre: bool = True
    """Subtract the training mean from the input."""
    input_scale: float = 1.0
    """Root mean square to which the input is scaled. A smaller one strengthens both λ."""
    noise: float = 0.0
    """Gaussian noise added to the rows afresh at each step, as a share of `input_scale`."""
    unit_atoms: bool = False
    """Hold the decoder's atoms at unit norm."""
    pre_bias: bool = False
    """Subtract the decoder's bias from the input."""
    init: Literal["tied", "torch"] = "tied"
    """Unit atoms that the encoder starts `tied` to, or `torch`'s own start for linear layers."""
    head_init: Literal["small", "torch"] = "small"
    """The linear head g or π starts `small`, or as `torch` starts a linear layer."""
    head_scale: float = 0.01
    """Typical norm of a row of a `small` head at the start."""
    seed: int = 0
    """Seed of the initial weights and the batch order."""
    precision: Literal["float32", "bfloat16"] | None = None
    """Of training's large products. By default float32 on a CPU, and bfloat16 on a GPU with it."""
    parameters: Mapping[str, float] = field(default_factory=dict, hash=False)
    """Values for a registered method's own numbers. Read one as `settings.margin`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", self._checked_parameters())
        weight = self.definition.weight
        named = isinstance(weight, str) and weight not in self.own
        if named and type(getattr(Settings, str(weight), None)) is not float:
            raise HarpError(f"weight is {weight!r}. Give a number, or a name such as lambda_s.")
        for name in ("reduction", "init", "head_init"):
            choices = get_args(Settings.__annotations__[name])
            if getattr(self, name) not in choices:
                raise HarpError(f"{name} is {getattr(self, name)!r}. Use {' or '.join(choices)}.")
        if self.precision not in (None, "float32", "bfloat16"):
            raise HarpError(f"precision is {self.precision!r}. Use float32 or bfloat16.")
        self._require("above 0", "atoms", "k", "epochs", "batch_size")
        self._require("above 0", "lr", "curvature", "input_scale")
        self._require("0 or more", "weight_decay", "lambda_sp", "lambda_s", "lambda_aux")
        self._require("0 or more", "lambda_c", "head_scale", "noise", "seed")
        if self.seed >= 2**32:
            raise HarpError(f"seed is {self.seed}. Give a number below 2³².")
        if self.k > self.atoms:
            raise HarpError(f"k is {self.k}, but there are only {self.atoms} atoms. Lower k.")

    def _checked_parameters(self) -> dict[str, float]:
        declared = self.definition.parameters  # refuses an unknown method
        if taken := [name for name in declared if name in dir(self)]:
            raise HarpError(f"{taken[0]} is a setting. Give {self.method}'s number another name.")
        values = {}
        for name, value in sorted(dict(self.parameters).items()):
            if name not in declared:
                hint = suggestion(name, declared) if declared else "It has none of its own."
                raise HarpError(f"{self.method} has no number {name!r}. {hint}")
            values[name] = number(name, value, whole=isinstance(declared[name], int))
        return values

    if not TYPE_CHECKING:  # or a type checker would let every misspelt setting pass

        def __getattr__(self, name: str) -> float:
            if "parameters" in vars(self) and name in self.own:  # unpickling asks an empty object
                return self.own[name]
            raise AttributeError(f"There is no setting {name!r}.", name=name, obj=self)

    def _require(self, bound: Literal["above 0", "0 or more"], *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not 0 <= value < math.inf or (value == 0 and bound == "above 0"):
                raise HarpError(f"{name} is {value}. Give a finite number, {bound}.")

    @property
    def definition(self) -> "Definition":
        """The method's entry in the table."""
        from harp_core.methods import find  # here, so that help need not wait for torch

        return find(self.method)

    @property
    def own(self) -> dict[str, float]:
        """Each of the method's own numbers: its value in `parameters`, or else its default."""
        return {**self.definition.parameters, **self.parameters}

    @property
    def aligns(self) -> Literal["sample", "atom"] | None:
        """What the alignment term supervises."""
        return self.definition.head

    @property
    def geometry(self) -> float | None:
        """The curvature that the alignment term uses; None where it is Euclidean."""
        return self.curvature if self.definition.curved else None


@dataclass(frozen=True, kw_only=True)
class TargetSettings(Settings):
    """With what shapes a run's targets: the embedding, and the reserved atoms."""

    min_support: int = 50
    """τ, the rows that a concept needs to be scored."""
    dimensions: int = 128
    """r, the dimensions of the ball."""
    negatives: int = 50
    """Negatives for each positive pair of the embedding."""
    embedding_epochs: int = 200
    """Passes over the embedding's positive pairs."""
    embedding_lr: float = 0.12
    """RSGD's first learning rate."""
    sharpness: float = 6.0
    """Factor on the distances in the embedding's softmax; 1 is the standard loss."""
    edges_only: bool = False
    """Embed from the edges alone, as the paper does, instead of every concept and ancestor."""
    plain_rsgd: bool = False
    """Embed at a constant rate and with summed gradients, as the paper's Table 9 reads."""
    reembed: bool = False
    """Embed afresh at `curvature`, instead of rescaling the embedding made at c = 1."""
    anchor_penalty: float = 1.0
    """Ridge penalty of the anchored atoms' detectors, in units of the features' mean variance."""
    anchor_rate: float = 0.22
    """The most that an anchored atom fires, as a share of the training rows without its concept."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("above 0", "min_support", "anchor_penalty", "anchor_rate", "dimensions")
        self._require("above 0", "negatives", "embedding_epochs", "embedding_lr", "sharpness")
        if self.anchor_rate >= 1:
            raise HarpError(f"anchor_rate is {self.anchor_rate}. Give a share below 1.")

    @property
    def embedding(self) -> dict[str, Any]:
        """The arguments of `embed`."""
        return {name.removeprefix("embedding_"): getattr(self, name) for name in EMBEDDING}
