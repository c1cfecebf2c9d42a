"""Checkpoints that we do not read, named from their first bytes. Nothing here is unpickled."""

from pathlib import Path

from harp_core import HarpError
from harp_tools.io.checkpoints.tensors import USE_CODES
from harp_tools.io.files import reading

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".pkl.gz")
#: A library, and words that its pickled or JSON settings hold. The first match counts.
SIGNS = (
    ("ViT-Prisma", (b"vit_prisma", b"VisionModelSAERunnerConfig", b"hook_point_layer")),
    ("saev", (b"saev.", b'"d_vit"', b'"exp_factor"')),
    ("PatchSAE or a related trainer", (b"sae_training", b"ViTSAERunnerConfig")),
)


def refuse(path: Path) -> None:
    """Raise if `path` is a file, or a folder with a checkpoint of some other format."""
    if path.is_file():
        if (path.parent / "cfg.json").is_file() and not path.name.endswith(SUFFIXES):
            raise HarpError(f"{path} is a file. Give its folder, {path.parent}.")
        raise unread(path)
    found = sorted(file for suffix in SUFFIXES for file in path.glob(f"*{suffix}"))
    # A trainer's state may lie above the folders of its dictionaries.
    if found and not any(path.glob("*/cfg.json")):
        raise unread(found[0])


def unread(file: Path) -> HarpError:
    start = b""
    for path in (file, file.with_name("config.json")):
        if path.is_file():
            with reading(path), path.open("rb") as opened:
                start += opened.read(2**14)  # the settings come before the weights
    owner = next((name for name, signs in SIGNS if any(sign in start for sign in signs)), None)
    what = "is damaged, or in a format" if owner is None else f"comes from {owner}, in a format"
    return HarpError(
        f"{file} {what} that we do not read. Give a dictionary of ours, SAELens's, sparsify's or "
        f"dictionary_learning's, or {USE_CODES}"
    )
