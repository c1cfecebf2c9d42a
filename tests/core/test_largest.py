"""The CPU's selection of each row's largest values, against `torch.topk`."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harp_core import _largest


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.integers(0, 9),
    st.sampled_from([8, 63, 64, 256]),
    st.integers(1, 8),
    st.sampled_from([1, 20, 10**6]),  # how many levels: few make ties
    st.sampled_from([None, np.nan, np.inf, -np.inf]),
)
def test_it_finds_topks_values_in_distinct_rising_columns(count, width, k, levels, odd):
    rng = np.random.default_rng([count, width, k])
    values = torch.from_numpy(rng.integers(-levels, levels, (count, width)).astype("f4"))
    if odd is not None:
        values[:1, ::5] = odd
    found, columns = _largest.largest(values, k)
    np.testing.assert_array_equal(found.sort(descending=True).values, values.topk(k).values)
    np.testing.assert_array_equal(found, values.gather(1, columns))
    assert (columns.diff() > 0).all()


@pytest.mark.parametrize("order", ["C", "F"])
def test_without_ties_it_needs_no_topk(monkeypatch, order):
    drawn = np.random.default_rng(0).normal(size=(20, 256))
    values = torch.from_numpy(np.asarray(drawn, "f4", order=order))
    wanted = values.topk(8).indices.sort().values
    monkeypatch.setattr(torch.Tensor, "topk", None)
    assert torch.equal(_largest.largest(values, 8)[1], wanted)
