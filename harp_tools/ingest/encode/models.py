"""Vision models from Hugging Face, open_clip and timm, with all their weights or not at all."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harp_core import HarpError
from harp_tools.ingest.encode import recipes
from harp_tools.io.extras import require
from harp_tools.io.files import read_json
from harp_tools.io.provenance import DINOV2

NAMES = {
    "dinov2": DINOV2,
    "siglip": "google/siglip-base-patch16-224",
    "clip": "openai/clip-vit-base-patch16",
    "biomedclip": "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224",
}
_OPEN_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_TRUNK, _PROJECTION = "visual.trunk.", "visual.head.proj."
# timm's names, and those in transformers' published ViT checkpoints, which every release loads.
_VIT_PARTS = {
    "cls_token": "embeddings.cls_token",
    "pos_embed": "embeddings.position_embeddings",
    "patch_embed.proj.weight": "embeddings.patch_embeddings.projection.weight",
    "patch_embed.proj.bias": "embeddings.patch_embeddings.projection.bias",
    "norm.weight": "layernorm.weight",
    "norm.bias": "layernorm.bias",
}
_VIT_BLOCK = {
    "norm1": "layernorm_before",
    "attn.qkv": "attention.attention.{}",
    "attn.proj": "attention.output.dense",
    "norm2": "layernorm_after",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}
_UNUSED = re.compile(r"(^|\.)(pooler\.|mask_token$|num_batches_tracked$)")


@dataclass(frozen=True)
class Tower:
    """A model, with what we must know to read its activations."""

    model: nn.Module
    recipe: recipes.Recipe | recipes.Function
    #: The last layer's tokens or map, after any final norm; or the embedding, if asked for.
    run: Callable[[Tensor], Tensor]
    prefix: int = 0  #: class and register tokens before the patches
    site: str = "norm"  #: the default
    grid: tuple[int, int] | None = None  #: of the patches, if a user states it


def load_tower(name: str, *, embedding: bool = False) -> Tower:
    """Load a model by its Hugging Face name, its folder, or `timm:NAME`."""
    with failing(
        f"Cannot load the encoder {name}. Give {', '.join(NAMES)}, a Hugging Face name or "
        "timm:NAME; offline, give the folder of a downloaded model."
    ):
        if name.startswith("timm:"):
            if embedding:
                raise _no_embedding(name)
            return _timm(name.removeprefix("timm:"))
        if name == NAMES["biomedclip"]:
            hub = require("huggingface_hub", "encode")
            return _biomedclip(Path(hub.hf_hub_download(name, _OPEN_CLIP_FILES[1])), embedding)
        if not (Path(name) / "config.json").exists():
            for file in _OPEN_CLIP_FILES:
                if (Path(name) / file).is_file():
                    return _biomedclip(Path(name) / file, embedding)
        library = require("transformers", "encode")
        with quiet():
            config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
            return (_embedder if embedding else _hugging_face)(library, name, config)


@contextmanager
def failing(problem: str) -> Iterator[None]:
    """Libraries, networks and users' modules each have errors of their own. Make them ours."""
    try:
        yield
    except (HarpError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or repr(error)
        raise HarpError(f"{problem} The cause: {cause}") from error


def _hugging_face(library: Any, name: str, config: Any) -> Tower:
    config = getattr(config, "vision_config", config)  # CLIP and its kin: no text tower
    model = pretrained(library.AutoModel, name, config=config, trust_remote_code=False)
    if model.main_input_name != "pixel_values":
        raise HarpError(f"{name} is not a vision model. Choose another --encoder.")
    if config.model_type == "vit_mae":
        model.config.mask_ratio = 0.0  # or it hides patches at random

    def run(pixels: Tensor) -> Tensor:
        output = model(pixel_values=pixels)
        tokens = output.last_hidden_state
        if config.model_type == "vit_mae":  # it shuffles the patches, even if it hides none
            patches = tokens[:, 1:].take_along_dim(output.ids_restore[..., None], 1)
            tokens = torch.cat([tokens[:, :1], patches], 1)
        late = config.model_type == "clip_vision_model"  # it leaves its patches without the norm
        return final_norm(model)(tokens) if late else tokens

    return Tower(model, recipes.of_transformers(name), run, count_prefix(model))


def final_norm(model: nn.Module) -> nn.Module:
    inner = getattr(model, "vision_model", model)
    norms = (getattr(inner, part, None) for part in ("layernorm", "post_layernorm", "norm"))
    return next((module for module in norms if module is not None), nn.Identity())


def count_prefix(model: Any) -> int:
    """The class and register tokens of a model of transformers or timm."""
    if not hasattr(model, "config"):
        return getattr(model, "num_prefix_tokens", 0)
    special = ("cls_token", "class_embedding", "distillation_token")
    prefix = sum(key.endswith(special) for key in model.state_dict())
    return prefix + getattr(model.config, "num_register_tokens", 0)


def _embedder(library: Any, name: str, config: Any) -> Tower:
    """The tower that gives an image's place in the space that the model shares with text."""
    vision = getattr(config, "vision_config", config)
    # CLIP and SigLIP need no text tower, and some of their checkpoints have none.
    if vision.model_type == "siglip_vision_model" and getattr(vision, "vision_use_head", True):
        model = pretrained(library.SiglipVisionModel, name, config=vision)
        return Tower(model, recipes.of_transformers(name), lambda x: model(x).pooler_output)
    if vision.model_type == "clip_vision_model" and config.architectures != ["CLIPVisionModel"]:
        vision.projection_dim = getattr(config, "projection_dim", vision.projection_dim)
        model = pretrained(library.CLIPVisionModelWithProjection, name, config=vision)
        return Tower(model, recipes.of_transformers(name), lambda x: model(x).image_embeds)
    kind = library.MODEL_MAPPING.get(type(config), None)
    if vision.model_type == "siglip_vision_model" or not hasattr(kind, "get_text_features"):
        raise _no_embedding(name)
    model = pretrained(kind, name, config=config)
    embed = model.get_image_features
    return Tower(model, recipes.of_transformers(name), lambda x: embed(x).pooler_output)


def _no_embedding(name: str) -> HarpError:
    return HarpError(
        f"{name} has no image embedding that can be read: that takes a vision–language model, "
        "such as siglip, clip or biomedclip. Give --site norm, or another --encoder."
    )


def _biomedclip(file: Path, embedding: bool) -> Tower:
    """BiomedCLIP's image tower, timm's ViT-B/16, as transformers runs it without torchvision."""
    library = require("transformers", "encode")
    about = {}
    if (described := file.with_name("open_clip_config.json")).exists():
        about = read_json(described)
        vision = about.get("model_cfg", {}).get("vision_cfg", {})
        if vision.get("timm_model_name") != "vit_base_patch16_224":
            raise HarpError(f"{described} describes another model than BiomedCLIP's ViT-B/16.")
    recipe = recipes.of_open_clip(about.get("preprocess_cfg") or {})
    safe = file.suffix == ".safetensors"
    saved = load_file(file) if safe else torch.load(file, "cpu", weights_only=True)
    trunk = {k.removeprefix(_TRUNK): v for k, v in saved.items() if k.startswith(_TRUNK)}
    names = _VIT_PARTS | {
        f"blocks.{block}.{theirs}.{kind}": f"encoder.layer.{block}.{ours}.{kind}"
        for block in range(12)
        for theirs, ours in _VIT_BLOCK.items()
        for kind in ("weight", "bias")
    }
    _check_whole([_TRUNK + key for key in names.keys() - trunk.keys()])
    if extra := sorted(trunk.keys() - names.keys()):
        raise HarpError(f"{file} is not BiomedCLIP: it has {_TRUNK}{extra[0]}. Check the folder.")
    weights = {}
    for theirs, ours in names.items():
        if ".qkv." in theirs:
            for part, value in zip(("query", "key", "value"), trunk[theirs].chunk(3), strict=True):
                weights[ours.format(part)] = value.clone()
        else:
            weights[ours] = trunk[theirs]
    width = trunk["cls_token"].shape[-1]
    config = library.ViTConfig(
        hidden_size=width,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        layer_norm_eps=1e-6,
    )
    options = {"config": config, "state_dict": weights, "add_pooling_layer": False}
    model = pretrained(library.ViTModel, None, **options)
    if not embedding:
        return Tower(model, recipe, lambda x: model(x).last_hidden_state, 1, "mlp")
    head = {k.removeprefix(_PROJECTION): v for k, v in saved.items() if k.startswith(_PROJECTION)}
    _check_whole([] if "weight" in head else [f"{_PROJECTION}weight"])
    model.projection = nn.Linear(width, len(head["weight"]), bias="bias" in head)
    model.projection.load_state_dict(head)
    return Tower(model, recipe, lambda x: model.projection(model(x).last_hidden_state[:, 0]))


def _timm(name: str) -> Tower:
    timm = require("timm", "timm")
    source = f"local-dir:{name}" if Path(name).is_dir() else name
    model = timm.create_model(source, pretrained=True).eval()  # timm loads strictly
    recipe = recipes.of_timm(timm.data.resolve_model_data_config(model))
    return Tower(model, recipe, model.forward_features, count_prefix(model))


def pretrained(kind: Any, name: str | None, **options: Any) -> Any:
    """A model of transformers, in float32."""
    with quiet():
        model, report = kind.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **options
        )
    # transformers fills what is missing with random numbers, and only warns.
    _check_whole([key for key in report["missing_keys"] if not _UNUSED.search(key)])
    return model.eval()


def _check_whole(missing: list[str]) -> None:
    if missing:  # `failing` names the model
        count, first = len(missing), min(missing)
        raise ValueError(f"it lacks {count} of its weights, such as {first}. Download it again.")


@contextmanager
def quiet() -> Iterator[None]:
    """Silence transformers, which would list every weight of a text tower that we leave out."""
    logging = require("transformers", "encode").logging
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
