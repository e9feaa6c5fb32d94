"""Every base model of Transformers that runs once its default configuration is shrunk."""

import importlib
import inspect
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from architectures import RATE, SAMPLES, Architecture, Attempt, Inputs
from torch import Tensor

transformers = importlib.import_module("transformers")

LENGTH, WORDS = SAMPLES, 128

# The most that each setting may be. The heads and the experts are as many as a batch's samples.
DEPTHS = {
    r".*(n|num)_(\w+_)?(layers?|blocks)|(en|de)coder_layers|depth|layers": 2,
    r".*vocab_size\w*": WORDS,
    r"(num|n)_(local_|routed_)?experts|moe_num_experts": 4,
    r"num_experts_per_tok(en)?|moe_(top_?)?k|top_k_experts": 2,
    r"n_group|topk_group|first_k_dense_replace|(en|de)coder_sparse_step": 1,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
    r"max_position_embeddings|n_positions": 512,
    r"num_queries|num_query_tokens|num_detection_tokens|num_latents": 4,
    r"image_size": 64,
    r"num_frames": 4,
    r"max_source_positions": 16,
    r"max_length": 32,
    r"\w*chunk_size": 8,
}
WIDTHS = {
    r"\w*hidden_(size|dim)|d_model|n_embd|(\w+_)?embed(ding)?_(dim|size)|emb_dim|dim|d_embed": 32,
    r"projection_(dim|size)|word_embed_proj_dim|\w+_lora_rank|true_hidden_size|output_dim": 32,
    r"\w*(intermediate|ffn|ff|inner|mlp)(_hidden)?(_size|_dim)?(_mlp)?|dff": 48,
    r"(\w+_)?(num|n)_(\w*attention_)?heads?|\w+coder_attention_heads": 4,
    r"\w*(key_value|kv)_heads": 2,
    r"(\w+_)?head_(dim|size)|d_kv|d_head|kv_channels": 8,
    r"rotary_dim": 4,
    r"image_size": 32,
    r"d_latents": 32,
}
RATES = re.compile(r".*(dropout|drop_?path|drop_rate|pdrop|jitter|layerdrop|drop_connect).*")

RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_buckets": 8}
SWIN = {"embed_dim": 24, "window_size": 2}
SERIES = {"prediction_length": 4, "context_length": 8, "lags_sequence": [1], "feature_size": 4}
EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2}

# What the patterns above cannot guess.
SETTINGS: dict[str, dict[str, Any]] = {
    "big_bird": {"attention_type": "original_full"},
    "autoformer": SERIES,
    "blip-2": {"image_token_index": WORDS - 1},
    "cvt": {"depth": [1, 2, 3], "drop_path_rate": [0.0, RATE, RATE]},
    "dac": {"quantizer_dropout": 0.0, "encoder_hidden_size": 4, "decoder_hidden_size": 32},
    "data2vec-audio": {"mask_time_prob": 0.0},
    "efficientnet": {"width_coefficient": 0.5, "depth_coefficient": 1.0, "hidden_dim": 640},
    "hiera": {"decoder_hidden_size": 32, "decoder_depth": 1, "decoder_num_heads": 4},
    "informer": SERIES | {"sampling_factor": 1},
    "patchtst": {"do_mask_input": True},
    "time_series_transformer": SERIES,
    "deberta": RELATIVE,
    "deberta-v2": RELATIVE,
    "donut-swin": SWIN,
    "dots1": EXPERTS | {"n_shared_experts": 1},
    "deepseek_v2": EXPERTS,
    "esm": {"vocab_size": WORDS, "pad_token_id": 1},
    "funnel": {"block_sizes": [1, 1], "block_repeats": [1, 1], "architectures": ["FunnelModel"]},
    "gpt_neo": {"attention_layers": ["global", "local"]},
    "layoutlmv3": {"coordinate_size": 6, "shape_size": 4, "input_size": 32},
    "led": {"attention_window": 4},
    "lilt": {"hidden_size": 48},
    "longformer": {"attention_window": 4},
    "mamba2": {"num_heads": 8, "n_groups": 1},
    "reformer": {"axial_pos_shape": (2, 4), "axial_pos_embds_dim": (16, 16)},
    "pegasus_x": {"encoder_layerdrop": 0.0, "block_size": 4},  # it fails if it skips a layer
    "swin": SWIN,
    "swin2sr": {"depths": [2], "num_heads": [4], "embed_dim": 16},
    "vits": {"upsample_initial_channel": 32, "flow_size": 8},
    "squeezebert": {"embedding_size": 32},
    "xmod": {"default_language": "en_XX"},
    # An expert's capacity mixes the samples, so here none is ever full.
    "nllb-moe": {"expert_capacity": 4096, "moe_eval_capacity_token_fraction": -1.0},
    "switch_transformers": {"expert_capacity": 4096},
}
MULTIPLE_CHOICE = "albert", "bert", "deberta-v2", "distilbert", "roberta", "xlnet"
PRETRAINING = "vit_mae", "hiera"
SPEC_AUGMENT = "hubert", "wav2vec2", "wavlm", "whisper"


def architectures(attention: str | None) -> Iterator[Architecture]:
    auto = importlib.import_module("transformers.models.auto.modeling_auto")

    def entry(kind: str, variant: str = "", head: str = "AutoModel", **more: Any) -> Architecture:
        special: dict[str, Any] = {"+choices": _choices, "+uneven": _uneven}
        inputs = special.get(variant, _inputs)
        build = partial(_model, kind, head, attention, SETTINGS.get(kind, {}) | more)
        limits = DEPTHS | WIDTHS, DEPTHS
        attempts = [Attempt(partial(build, own), inputs) for own in limits]
        return Architecture(f"transformers/{kind}{variant}", attempts)

    # Several kinds may name one class.
    kinds = {str(cls): kind for kind, cls in reversed(auto.MODEL_MAPPING_NAMES.items())}
    yield from map(entry, sorted(kinds.values()))
    for kind in MULTIPLE_CHOICE:
        yield entry(kind, "+choices", "AutoModelForMultipleChoice")

    yield entry(
        "big_bird", "+sparse", attention_type="block_sparse", block_size=1, num_random_blocks=1
    )
    yield entry("dac", "+quantizers", quantizer_dropout=0.5)
    yield entry("vits", "+alllayers", layerdrop=0.0)
    for kind in ("led", "longformer"):
        yield entry(kind, "+uneven")
    for kind in PRETRAINING:
        yield entry(kind, "+pretraining", "AutoModelForPreTraining")
    for kind in SPEC_AUGMENT:  # it uses NumPy, and that refusal would hide any other
        yield entry(kind, "+specaugment", apply_spec_augment=True, mask_time_length=2)


def _model(
    kind: str, head: str, attention: str | None, settings: dict[str, Any], limits: dict[str, int]
) -> Any:
    config = transformers.AutoConfig.for_model(kind)
    _shrink(config, limits)
    for name, value in settings.items():
        setattr(config, name, value)
    options = {"attn_implementation": attention} if attention else {}
    return getattr(transformers, head).from_config(config, **options)


def _shrink(config: Any, limits: dict[str, int]) -> None:
    depth = getattr(config, "num_hidden_layers", None)
    if isinstance(vars(config).get("depths"), list | tuple):  # each stage has a width of its own
        limits = DEPTHS
    has_own_keys = vars(config).get("num_key_value_heads") == vars(config).get(
        "num_attention_heads"
    )
    for name, value in list(vars(config).items()):
        if isinstance(value, transformers.PretrainedConfig):
            _shrink(value, limits)
        elif not name.startswith("_"):
            vars(config)[name] = _shrunk(name, value, limits, depth)
    if has_own_keys and vars(config).get("num_key_value_heads"):
        config.num_key_value_heads = config.num_attention_heads


def _shrunk(name: str, value: Any, limits: dict[str, int], depth: int | None) -> Any:
    if value is None and name in ("head_dim", "num_key_value_heads") and limits is not DEPTHS:
        return 8 if name == "head_dim" else 4
    if isinstance(value, bool):
        return value and name not in ("use_cache", "apply_spec_augment")
    if RATES.fullmatch(name) and isinstance(value, int | float) and value < 1:
        return RATE / 2 if "layerdrop" in name else RATE
    if isinstance(value, int):
        if re.fullmatch(r".*token_(id|index)|pad_index", name) and value >= WORDS:
            return WORDS - 1 if name.startswith("image_token") else WORDS - 2 - value % 16
        return min([value, *[most for key, most in limits.items() if re.fullmatch(key, name)]])
    if isinstance(value, list | tuple) and value:
        if name in ("depths", "depth"):
            return [min(blocks, 2) for blocks in value]
        if name == "conv_dim":
            return [16] * len(value)
        if len(value) == depth and re.search("layer|block_type", name):  # one layer of each kind
            return [value[0], next((kind for kind in value if kind != value[0]), value[0])]
    if name == "rope_parameters" and limits is not DEPTHS and "mrope_section" in (value or ()):
        return value | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 1.0}
    return value


def _words(*shape: int) -> Tensor:
    return torch.randint(4, 30, (SAMPLES, *shape))


def _choices(_: Any) -> Iterator[Inputs]:
    yield {"input_ids": _words(4, LENGTH)}


def _uneven(model: Any) -> Iterator[Inputs]:
    """One sample has more global tokens than the others."""
    for inputs in _inputs(model):
        inputs["global_attention_mask"][3, 1] = 1
        yield inputs


def _inputs(model: Any) -> Iterator[Inputs]:
    """With images or sound if the model takes them, and else with text alone."""
    config, names = model.config, inspect.signature(model.forward).parameters
    text: Inputs = {}
    if "input_ids" in names:
        text["input_ids"] = _words(LENGTH)
        if "attention_mask" in names:  # every other sample is padded
            ends = LENGTH - torch.arange(SAMPLES)[:, None] % 2
            text["attention_mask"] = (torch.arange(LENGTH) < ends).long()
    decoder = {"decoder_input_ids": _words(4)} if "decoder_input_ids" in names else {}
    if "global_attention_mask" in names:
        text["global_attention_mask"] = (torch.arange(LENGTH) == 0).long().repeat(SAMPLES, 1)
    if "past_time_features" in names:
        past, future = torch.randn(SAMPLES, 9, 2), torch.randn(SAMPLES, 4, 2)
        yield {
            "past_values": past[..., 0],
            "past_time_features": past[..., 1:],
            "past_observed_mask": torch.ones(SAMPLES, 9),
            "future_values": future[..., 0],
            "future_time_features": future[..., 1:],
        }
    marker = getattr(config, "image_token_id", None)
    for media in _media(config, names):
        if text and marker is not None and "pixel_values" in media:
            for count in (4, 1, 16, 5):  # of the image's tokens
                ids = torch.cat([torch.full((SAMPLES, count), marker), _words(4)], 1)
                yield {"input_ids": ids, **media, **decoder}
        else:
            yield text | media | decoder
            if text:
                yield media | decoder
    if text:
        yield text | decoder
        yield text | decoder | {"bbox": _words(LENGTH, 4).sort().values}
        features = torch.randn(SAMPLES, 4, getattr(config, "visual_feat_dim", 1))
        yield text | {"visual_feats": features, "visual_pos": torch.rand(SAMPLES, 4, 4)}


def _media(config: Any, names: Any) -> Iterator[Inputs]:
    vision = getattr(config, "vision_config", None) or config
    side = getattr(vision, "image_size", None)
    side = side if isinstance(side, int) else 64
    image = getattr(vision, "num_channels", 3), side, side
    frames = getattr(vision, "num_frames", 4)
    bins = getattr(config, "num_mel_bins", None) or getattr(config, "input_feat_per_channel", 80)
    steps = 2 * min(getattr(config, "max_source_positions", 16) or 16, 16)
    history = getattr(config, "context_length", None) or 32
    shapes: dict[str, list[tuple[int, ...]]] = {
        "pixel_values": [image, (frames, *image), (1, *image), (3, 224, 224)],
        "pixel_values_videos": [] if "pixel_values" in names else [(frames, *image)],
        "input_values": [(2800,), (1, 2800), (getattr(config, "max_length", 32), bins)],
        "input_features": [(bins, steps), (steps, bins), (steps, 160)],
        "past_values": [(history, getattr(config, "num_input_channels", 1)), (history,)],
    }
    for name in sorted(shapes.keys() & names.keys()):
        for shape in shapes[name]:
            yield {name: torch.randn(SAMPLES, *shape)}
