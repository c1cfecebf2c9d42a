"""Tiny random checkpoints in the layouts of the real ones, and images to give them."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image

_SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = _SHAPE | {"image_size": 32, "patch_size": 8}


def write_tiny_model(folder) -> Path:
    """A DINOv2 for `--encoder FOLDER`, which gives 32 features by default."""
    from transformers import Dinov2Config, Dinov2Model

    return _save(Dinov2Model, Dinov2Config(**_VISION), Path(folder))


def write_tiny_clip(folder, kind="CLIP") -> Path:
    """A CLIP, or one of its kin in transformers, with both of its towers."""
    import transformers

    text = _SHAPE | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
    options = {"text_config": text, "vision_config": _VISION, "projection_dim": 12}
    config = getattr(transformers, f"{kind}Config")(**options)
    return _save(getattr(transformers, f"{kind}Model"), config, Path(folder))


def write_biomedclip(folder, width=64, without=None) -> Path:
    """open_clip's file, with timm's names for the image tower, beside keys that we ignore."""
    shapes = {"cls_token": (1, 1, width), "pos_embed": (1, 197, width)}
    layers = {"patch_embed.proj": (width, 3, 16, 16), "norm": (width,)}
    for block in range(12):
        layers |= {
            f"blocks.{block}.norm1": (width,),
            f"blocks.{block}.attn.qkv": (3 * width, width),
            f"blocks.{block}.attn.proj": (width, width),
            f"blocks.{block}.norm2": (width,),
            f"blocks.{block}.mlp.fc1": (4 * width, width),
            f"blocks.{block}.mlp.fc2": (width, 4 * width),
        }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = torch.Generator().manual_seed(0)
    weights = {
        f"visual.trunk.{name}": 0.1 * torch.randn(shape, generator=random)
        + ("norm" in name and name.endswith("weight"))
        for name, shape in shapes.items()
        if name != without
    }
    weights["visual.head.proj.weight"] = 0.1 * torch.randn(512, width, generator=random)
    weights["text.transformer.embeddings.position_ids"] = torch.arange(512)
    Path(folder).mkdir(parents=True, exist_ok=True)
    torch.save(weights, Path(folder) / "open_clip_pytorch_model.bin")
    return Path(folder)


def write_images(folder, count) -> Path:
    """A DATA folder of different pictures, `0.png` and up, not yet encoded."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        pixels = np.random.default_rng(number).integers(0, 256, (5, 6), dtype=np.uint8)
        Image.fromarray(pixels).resize((48, 40)).save(folder / f"{number}.png")
    lines = [f"r{number},{number}.png,a\n" for number in range(count)]
    (folder / "rows.csv").write_text("id,image,concepts\n" + "".join(lines))
    return folder


def stop_at_four(message):
    """A `progress` that interrupts the encoding once four rows are saved."""
    if message.startswith("4 of"):
        raise KeyboardInterrupt


def write_classes(folder, colours, each=12) -> Path:
    """A subfolder of noisy pictures for each colour."""
    rng = np.random.default_rng(0)
    for number, colour in enumerate(colours):
        (folder / f"class{number}").mkdir(parents=True)
        for name in range(each):
            noise = Image.fromarray(rng.integers(0, 256, (30, 50, 3), np.uint8))
            picture = Image.blend(Image.new("RGB", noise.size, colour), noise, 0.2)
            picture.save(folder / f"class{number}" / f"{number * each + name}.png")
    return folder


def write_dicom(path, pixels, kind="MONOCHROME2", bits=15, **tags) -> Path:
    from pydicom import Dataset
    from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

    header = Dataset()
    header.SOPClassUID, header.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    header.set_pixel_data(pixels, kind, bits)
    header.update(tags)
    header.save_as(path, enforce_file_format=True)
    return path


def _save(kind, config, folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        kind(config).save_pretrained(folder)
    about = {"size": 32, "crop_size": 32, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(about))
    return folder
