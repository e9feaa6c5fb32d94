"""A small member of each family of timm."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from architectures import RATE, SAMPLES, Architecture, Attempt, Inputs

timm = importlib.import_module("timm")

FOR_ANY_SIZE = """
convmixer_768_32 convnext_atto convnextv2_atto cs3darknet_s densenet121 dla46_c dpn48b
edgenext_xx_small efficientvit_b0 fasternet_t0 fastvit_t8 focalnet_tiny_srf ghostnet_050
hardcorenas_a hgnetv2_b0 inception_next_atto lcnet_035 mambaout_femto mixnet_s mnasnet_small
mobilenetv3_small_050 mobilenetv4_conv_small_035 mobileone_s0 mobilevit_xxs mobilevitv2_050
poolformer_s12 pvt_v2_b0 regnetx_002 repghostnet_050 repvit_m0_9 resnest14d rexnet_100 selecsls42
shvit_s1 skresnet18 starnet_s050 swiftformer_xs test_byobnet test_efficientnet test_nfnet
test_resnet ese_vovnet19b_slim_dw legacy_seresnet18 davit_tiny sam2_hiera_tiny tiny_vit_5m_224
"""
ONE_DEPTH, STAGES = {"depth": 2}, {"depths": (1, 2, 1, 1)}
WITH_IMAGE_SIZE: dict[str, dict[str, Any]] = {
    "beit_base_patch16_224": {"depth": 2, "embed_dim": 32, "num_heads": 4},
    "cait_xxs24_224": ONE_DEPTH,
    "coat_lite_tiny": {},
    "coat_tiny": {},
    "coatnet_pico_rw_224": {},
    "convit_tiny": ONE_DEPTH,
    "deit_tiny_distilled_patch16_224": ONE_DEPTH,
    "efficientformerv2_s0": {},
    "efficientvit_m0": {},
    "eva02_tiny_patch14_224": {"depth": 2, "patch_size": 16},
    "gcvit_xxtiny": {},
    "gmlp_ti16_224": {},
    "hiera_tiny_224": {"stages": (1, 1, 2, 1), "embed_dim": 16},
    "levit_128s": {},
    "maxvit_pico_rw_256": {},
    "maxvit_rmlp_pico_rw_256": {},
    "mixer_s32_224": {},
    "mvitv2_tiny": {},
    "naflexvit_base_patch16_gap": {"depth": 2, "embed_dim": 48},
    "nest_tiny": {},
    "pit_ti_224": {},
    "resmlp_12_224": {},
    "samvit_base_patch16": {"depth": 2, "embed_dim": 48, "window_size": 2},
    "sequencer2d_s": {"layers": (1, 1, 1, 1)},
    "swin_tiny_patch4_window7_224": {**STAGES, "embed_dim": 24, "window_size": 4},
    "swinv2_cr_tiny_224": {**STAGES, "embed_dim": 24},
    "swinv2_tiny_window8_256": {**STAGES, "embed_dim": 24},
    "test_vit": {},
    "tnt_s_patch16_224": ONE_DEPTH,
    "twins_pcpvt_small": STAGES,
    "twins_svt_small": STAGES,
    "visformer_tiny": {},
    "vit_relpos_small_patch16_224": ONE_DEPTH,
    "vit_tiny_r_s16_p8_224": ONE_DEPTH,
    "volo_d1_224": {},
    "xcit_nano_12_p16_224": ONE_DEPTH,
}
# Not every family has every rate.
RATES = "drop_rate", "drop_path_rate", "attn_drop_rate", "proj_drop_rate", "pos_drop_rate"


def architectures() -> Iterator[Architecture]:
    for name in FOR_ANY_SIZE.split():
        yield _entry(name, "", {})
    for name, settings in WITH_IMAGE_SIZE.items():
        yield _entry(name, "", {"img_size": 64, **settings})
    for name in ("test_vit", "eva02_tiny_patch14_224"):
        settings = {"img_size": 64, "patch_drop_rate": 0.5, **WITH_IMAGE_SIZE[name]}
        yield _entry(name, "+patchdrop", settings)


def _entry(name: str, variant: str, settings: dict[str, Any]) -> Architecture:
    create = partial(timm.create_model, name, num_classes=16, **settings)
    builds = [partial(create, **dict.fromkeys(RATES[:count], RATE)) for count in (5, 3, 2, 1)]
    return Architecture(f"timm/{name}{variant}", [Attempt(build, _inputs) for build in builds])


def _inputs(_: Any) -> Iterator[Inputs]:
    yield {"x": torch.randn(SAMPLES, 3, 64, 64)}
