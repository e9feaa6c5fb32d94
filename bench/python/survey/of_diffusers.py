"""Denoisers and autoencoders of diffusers, each with its settings and its inputs."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from architectures import SAMPLES, Architecture, Attempt, Inputs
from torch import Tensor

diffusers = importlib.import_module("diffusers")


def architectures() -> Iterator[Architecture]:
    for name, (settings, inputs) in (_unets() | _transformers() | _autoencoders()).items():
        attempt = Attempt(partial(_model, name, settings), partial(_only, inputs))
        yield Architecture(f"diffusers/{name}", [attempt])


def _model(name: str, settings: dict[str, Any]) -> Any:
    return getattr(diffusers, name)(**settings)


def _only(inputs: Inputs, _: Any) -> list[Inputs]:
    return [inputs]


def _values(*shape: int) -> Tensor:
    return torch.randn(SAMPLES, *shape, generator=torch.Generator().manual_seed(sum(shape)))


def _blocks(down: str, up: str) -> dict[str, Any]:
    return {"down_block_types": down.split(), "up_block_types": up.split()}


TIMES = torch.arange(SAMPLES) * 100
CONDITIONS = {"timestep": TIMES, "encoder_hidden_states": _values(8, 16)}
LEVELS = {"block_out_channels": (32, 32), "layers_per_block": 1}


def _unets() -> dict[str, tuple[dict[str, Any], Inputs]]:
    crossed = LEVELS | {"cross_attention_dim": 16}
    plain = _blocks("DownBlock2D AttnDownBlock2D", "AttnUpBlock2D UpBlock2D")
    image, video = {"sample": _values(4, 4, 4)}, {"sample": _values(4, 2, 4, 4)}

    def blocks(kind: str) -> dict[str, Any]:
        down, up = f"DownBlock{kind}", f"UpBlock{kind}"
        return crossed | _blocks(f"CrossAttn{down} {down}", f"{up} CrossAttn{up}")

    return {
        "UNet2DModel": (LEVELS | plain | {"in_channels": 4}, image | {"timestep": TIMES}),
        "UNet2DConditionModel": (blocks("2D") | {"attention_head_dim": 4}, image | CONDITIONS),
        "UNet3DConditionModel": (blocks("3D") | {"attention_head_dim": 8}, video | CONDITIONS),
        "UNetSpatioTemporalConditionModel": (
            blocks("SpatioTemporal")
            | {"in_channels": 4, "num_attention_heads": 4, "addition_time_embed_dim": 8}
            | {"projection_class_embeddings_input_dim": 24},
            CONDITIONS
            | {"sample": _values(2, 4, 4, 4), "added_time_ids": _values(3)}
            | {"encoder_hidden_states": _values(1, 16)},
        ),
    }


def _transformers() -> dict[str, tuple[dict[str, Any], Inputs]]:
    heads = {"num_attention_heads": 4, "attention_head_dim": 8}
    base = heads | {"num_layers": 2, "in_channels": 4}
    sized = base | {"sample_size": 4, "patch_size": 2}
    captioned = sized | {"cross_attention_dim": 32, "caption_channels": 16}
    joint = {"joint_attention_dim": 16, "caption_projection_dim": 32}
    image = CONDITIONS | {"hidden_states": _values(4, 4, 4)}
    video = CONDITIONS | {"hidden_states": _values(4, 2, 4, 4)}
    masked = {"encoder_attention_mask": torch.ones(SAMPLES, 8, dtype=torch.bool)}
    pooled = {"pooled_projections": _values(16)}
    return {
        "Transformer2DModel": (base | {"norm_num_groups": 2, "cross_attention_dim": 16}, image),
        "DiTTransformer2DModel": (
            sized,
            {"hidden_states": _values(4, 4, 4), "timestep": TIMES, "class_labels": TIMES},
        ),
        "PixArtTransformer2DModel": (captioned | {"use_additional_conditions": False}, image),
        "SanaTransformer2DModel": (
            captioned | {"num_cross_attention_heads": 4, "cross_attention_head_dim": 8},
            image,
        ),
        "SD3Transformer2DModel": (sized | joint | {"pooled_projection_dim": 16}, image | pooled),
        "AuraFlowTransformer2DModel": (
            heads | joint | {"num_mmdit_layers": 1, "num_single_dit_layers": 1},
            image,
        ),
        "LatteTransformer3DModel": (
            captioned | {"norm_type": "ada_norm_single", "video_length": 2, "out_channels": 4},
            video,
        ),
        "CogVideoXTransformer3DModel": (
            base
            | {"text_embed_dim": 16, "time_embed_dim": 8, "max_text_seq_length": 8}
            | {"sample_width": 4, "sample_height": 4, "sample_frames": 5},
            CONDITIONS | {"hidden_states": _values(2, 4, 4, 4)},
        ),
        "WanTransformer3DModel": (base | {"text_dim": 16, "ffn_dim": 32}, video),
        "MochiTransformer3DModel": (
            base | {"text_embed_dim": 16, "pooled_projection_dim": 16, "time_embed_dim": 8},
            video | masked,
        ),
        "HunyuanVideoTransformer3DModel": (
            base
            | {"num_single_layers": 1, "num_refiner_layers": 1, "text_embed_dim": 16}
            | {"pooled_projection_dim": 16, "rope_axes_dim": (2, 2, 4)},
            video | masked | pooled | {"guidance": TIMES.float()},
        ),
        "LTXVideoTransformer3DModel": (
            base | {"cross_attention_dim": 32, "caption_channels": 16},
            CONDITIONS
            | masked
            | {"hidden_states": _values(8, 4), "num_frames": 2, "height": 2, "width": 2},
        ),
        "PriorTransformer": (
            heads | {"num_layers": 2, "embedding_dim": 16, "num_embeddings": 8},
            CONDITIONS | {"hidden_states": _values(16), "proj_embedding": _values(16)},
        ),
    }


def _autoencoders() -> dict[str, tuple[dict[str, Any], Inputs]]:
    down = {"down_block_types": ["DownEncoderBlock2D"] * 2}
    both = LEVELS | down | {"up_block_types": ["UpDecoderBlock2D"] * 2}
    image, sampled = {"sample": _values(3, 8, 8)}, {"sample_posterior": True}
    return {
        "AutoencoderKL": (both, image | sampled),
        "AutoencoderKLTemporalDecoder": (LEVELS | down, image | sampled),
        "AutoencoderKLWan": (
            {"base_dim": 4, "dim_mult": [1, 1, 1, 1], "num_res_blocks": 1},
            {"sample": _values(3, 5, 8, 8)} | sampled,
        ),
        "AutoencoderOobleck": (
            {"encoder_hidden_size": 8, "decoder_channels": 8, "decoder_input_channels": 4}
            | {"downsampling_ratios": [2, 2], "channel_multiples": [1, 2]},
            {"sample": _values(2, 32)} | sampled,
        ),
        "VQModel": (both, image),
    }
