"""How near to float32 is encoding in bfloat16, and how much faster? Downloads DINOv2 and SigLIP.

The pictures are parts of scikit-learn's two photographs. Reading them is not timed.
"""

import argparse
from functools import partial

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from timing import in_turns, machine, report

from harp_core import HarpError
from harp_core._devices import choose_device
from harp_tools.ingest.encode.encoder import PRECISIONS, load_encoder

ENCODERS = (("dinov2", "norm"), ("siglip", "embedding"), ("siglip", "mlp"))


def pictures(count: int) -> list[Image.Image]:
    photographs = load_sample_images().images
    corners = np.random.default_rng(0).integers(0, (127, 340), (count, 2))
    return [
        Image.fromarray(photographs[number % 2][top : top + 300, left : left + 300])
        for number, (top, left) in enumerate(corners)
    ]


def measure(name: str, site: str, count: int, rounds: int, device: str) -> tuple[float, ...]:
    """Images a second in each precision, and the least cosine between them."""
    loaded = [load_encoder(name, site=site, device=device, precision=kind) for kind in PRECISIONS]
    pixels = torch.stack([loaded[0].tower.recipe(picture) for picture in pictures(count)])
    works = {encoder.precision: partial(encoder, pixels) for encoder in loaded}
    cosines = torch.cosine_similarity(*(torch.tensor(work()).double() for work in works.values()))
    rates = [count / np.median(times) for times in in_turns(works, rounds).values()]
    return *rates, cosines.min().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    device, goals = choose_device(options.device).type, {}
    count = 32 if device == "cuda" else min(32, 2 * torch.get_num_threads())
    print(f"Batches of {count} images; medians of {options.rounds} rounds. {machine(device)}.\n")
    print("| Encoder | Site | float32, images/s | bfloat16, images/s | Gain | Least cosine |")
    print("|---|---|--:|--:|--:|--:|")
    for name, site in ENCODERS:
        goal = f"bfloat16 keeps a cosine of 0.999 for {name}'s {site}"
        try:
            full, half, cosine = measure(name, site, count, options.rounds, device)
        except HarpError as error:
            goals[f"{goal} ({error})"] = None
            continue
        cells = f"{full:.1f} | {half:.1f} | {half / full:.2f} × | {cosine:.5f}"
        print(f"| {name} | {site} | {cells} |", flush=True)
        goals[goal] = cosine >= 0.999
    report(goals)


if __name__ == "__main__":
    main()
