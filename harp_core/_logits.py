"""Two solvers for L2-regularised logits of (n, L) labels, at one penalty after another.

Each yields (d, L) weights and (L,) intercepts, and starts from its last solution.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from harp_core._blocks import Matrix

#: On the gradient of the mean log-loss.
TOLERANCE = 1e-6
Fits = Iterator[tuple[np.ndarray, np.ndarray]]
OnFit = Callable[[int], object] | None


def one_by_one(x: Matrix, y: np.ndarray, penalties: Iterable[float], on_fit: OnFit) -> Fits:
    models = [LogisticRegression(solver="newton-cg", tol=TOLERANCE, warm_start=True) for _ in y.T]
    for penalty in penalties:
        for model, label in zip(models, y.T, strict=True):
            model.set_params(C=1 / (penalty * len(y))).fit(x, label)
            if on_fit is not None:
                on_fit(1)
        weight = np.concatenate([model.coef_ for model in models]).T
        yield weight, np.concatenate([model.intercept_ for model in models])


def all_at_once(x: Matrix, y: np.ndarray, penalties: Iterable[float], on_fit: OnFit) -> Fits:
    """Fit every label in each pass over x, as a large dense x is slower to read than multiply."""
    loss = _Loss(x, y)
    start = np.zeros((y.shape[1], x.shape[1] + 1))
    start[:, -1] = special.logit(y.mean(axis=0)) / loss.unit
    flat = start.ravel()
    for penalty in penalties:
        # Unbounded steps and the gradient's whole norm: stricter than scikit-learn's largest entry.
        options = {"gtol": TOLERANCE, "initial_trust_radius": 1e3, "max_trust_radius": 1e9}
        flat = optimize.minimize(
            loss, flat, (penalty,), "trust-ncg", jac=True, hessp=loss.curvature, options=options
        ).x
        if on_fit is not None:
            on_fit(y.shape[1])
        table = flat.reshape(start.shape)
        yield table[:, :-1].T, table[:, -1] * loss.unit


class _Loss:
    """The labels' losses summed, on (L, d + 1) weights and intercepts that are laid flat."""

    def __init__(self, x: Matrix, y: np.ndarray) -> None:
        self.x, self.y = x, np.ascontiguousarray(y.T)
        #: The intercept's input, as large as any other, which keeps the solver's steps few.
        self.unit = x.shape[1] ** -0.5
        self._at = self._spread = np.empty(0)

    def __call__(self, flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        logits, weight = self._logits(flat), flat.reshape(len(self.y), -1)[:, :-1]
        value = -special.log_expit(np.where(self.y, logits, -logits)).mean(axis=1).sum()
        chance = special.expit(logits)
        self._at, self._spread = flat.copy(), chance * (1 - chance)
        value += penalty / 2 * np.square(weight).sum()
        return value, self._back(chance - self.y, flat, penalty)

    def curvature(self, flat: np.ndarray, direction: np.ndarray, penalty: float) -> np.ndarray:
        if not np.array_equal(flat, self._at):  # the last step was rejected
            self(flat, penalty)
        return self._back(self._spread * self._logits(direction), direction, penalty)

    def _logits(self, flat: np.ndarray) -> np.ndarray:
        table = flat.reshape(len(self.y), -1)
        return table[:, :-1] @ self.x.T + self.unit * table[:, -1:]

    def _back(self, errors: np.ndarray, flat: np.ndarray, penalty: float) -> np.ndarray:
        weight = errors @ self.x / errors.shape[1] + penalty * flat.reshape(len(errors), -1)[:, :-1]
        return np.column_stack([weight, self.unit * errors.mean(axis=1)]).ravel()
