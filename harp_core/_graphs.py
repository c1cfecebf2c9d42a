"""Runs a training update as a CUDA graph, once that has been seen to give the same result."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

#: Ordinary calls before a capture, so that the optimiser and cuBLAS have made their state.
WARM_UP = 3
#: Replays that are checked. The second shows whether new inputs reach the graph.
CHECKED = 2
#: The share by which a graph's step may differ: cuBLAS can sum in another order.
TOLERANCE = 0.05

Update = Callable[..., Tensor]


class Replayed:
    """One graph for each batch size, to spare launching an update's many kernels.

    The update must be the same at every call, may not read a value back to the host, and may
    change only the tensors that `state` gives.
    """

    def __init__(self, state: Callable[[], Sequence[Tensor]]) -> None:
        self._state, self._stream, self.failed = state, torch.cuda.Stream(), False
        self._calls: Counter[int] = Counter()
        self._graphs: dict[int, Update] = {}

    def __call__(self, update: Update, *inputs: Tensor) -> Tensor:
        size = len(inputs[0])
        self._calls[size] += 1
        if self.failed:
            return update(*inputs)
        if self._calls[size] <= WARM_UP:
            return self._aside(update, inputs)
        if self._calls[size] <= WARM_UP + CHECKED:
            return self._checked(update, inputs)
        return self._graphs[size](*inputs)

    def _aside(self, update: Update, inputs: Sequence[Tensor]) -> Tensor:
        """An ordinary call, on the stream that will be captured."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            output = update(*inputs)
        torch.cuda.synchronize()
        return output

    def _capture(self, update: Update, inputs: Sequence[Tensor]) -> Update:
        graph, slots = torch.cuda.CUDAGraph(), [value.clone() for value in inputs]
        # Records, and does not run. In the global mode, a worker's other threads could break it.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            output = update(*slots)

        def replay(*values: Tensor) -> Tensor:
            for slot, value in zip(slots, values, strict=True):
                slot.copy_(value)
            graph.replay()
            return output.clone()

        return replay

    def _checked(self, update: Update, inputs: Sequence[Tensor]) -> Tensor:
        """The step both ways, from the same weights. The ordinary one is kept."""
        size, state = len(inputs[0]), [value.detach() for value in self._state()]
        before, fault = [value.clone() for value in state], ""
        try:
            if size not in self._graphs:
                self._graphs[size] = self._capture(update, inputs)
            replayed, after = self._graphs[size](*inputs), [value.clone() for value in state]
        except RuntimeError as error:
            fault = str(error).partition("\n")[0] or type(error).__name__
        for value, old in zip(state, before, strict=True):
            value.copy_(old)
        output = self._aside(update, inputs)
        if not fault and not (
            torch.allclose(replayed, output, rtol=TOLERANCE, equal_nan=True)
            and all(map(_same_step, before, after, state))
        ):
            fault = "its step differs from the ordinary one"
        if fault:
            self.failed = True
            self._graphs.clear()
            message = f"Training goes on without the CUDA graph, more slowly: {fault}."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return output


def _same_step(before: Tensor, replayed: Tensor, ordinary: Tensor) -> bool:
    return bool((replayed - ordinary).norm() <= TOLERANCE * (ordinary - before).norm())
