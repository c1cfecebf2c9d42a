"""The runner learns about the GPU without taking it. A script stands in for the card."""

import pytest
import torch

from harp_core import HarpError
from harp_tools.book import gpu

EXCLUSIVE = """
import filelock
lock = filelock.FileLock("card")
try:
    lock.acquire(blocking=False)
    print("!", flush=True)
except filelock.Timeout:
    print("!busy or unavailable", flush=True)
input()
"""


@pytest.fixture
def settle(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", None)  # this process must not touch the card

    def settle(card, name="auto"):
        monkeypatch.setattr(gpu, "_PROBE", card)
        said = []
        return *gpu.settle(name, 4, said.append), " ".join(said)

    return settle


def test_a_shared_card_takes_all_jobs_and_an_exclusive_one_takes_one(settle):
    assert settle("print('A banner\\n!')") == ("cuda", 4, "Device: cuda.")
    device, jobs, said = settle(EXCLUSIVE)
    assert (device, jobs) == ("cuda", 1) and "one by one" in said


@pytest.mark.parametrize(
    ("card", "cause"), [("print('!too old')", "too old"), ("1 / 0", "crashed")]
)
def test_a_card_that_fails_is_named(settle, card, cause):
    device, jobs, said = settle(card)
    assert (device, jobs) == ("cpu", 4) and cause in said
    with pytest.raises(HarpError, match=cause):
        settle(card, "cuda")


@pytest.mark.slow
def test_the_real_probe_gives_torchs_reason(settle, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    device, _, said = settle(gpu._PROBE)
    assert device == "cpu" and "No GPU: " in said and "crashed" not in said
