"""Calls of attention that every implementation must get right, and the check of one."""

import dataclasses
import math
import random as plain_random
import warnings

import torch
from torch.nn.attention.bias import causal_lower_right

import attention_reference as written_out
import isodrop
from attention_reference import KEY, error, random, widened, with_gradients
from isodrop.torch import scaled_dot_product_attention

VIRTUAL = {"global_shape": (1, 2**10, 2**20, 2**20)}  # as in a converted model


@dataclasses.dataclass
class Case:
    batch: int = 2
    heads: int = 2
    key_heads: int | None = None
    queries: int = 70
    keys: int = 90
    size: int = 32
    value_size: int | None = None
    causal: str = ""  # "upper" or "lower"
    mask: str = ""  # a kind, then the axes that it has: "boolean bk"
    scale: float | None = None
    p: float = 0.25
    transposed: bool = False
    key: isodrop.Key = KEY
    placement: dict = dataclasses.field(default_factory=dict)

    def tensors(self, dtype, device):
        def one(heads, length, size, seed):
            if not self.transposed:
                return random(
                    self.batch, heads, length, size, dtype=dtype, device=device, seed=seed
                )
            t = random(self.batch, length, heads, size, dtype=dtype, device=device, seed=seed)
            return t.detach().transpose(1, 2).requires_grad_()

        key_heads = self.key_heads or self.heads
        return [
            one(self.heads, self.queries, self.size, 1),
            one(key_heads, self.keys, self.size, 2),
            one(key_heads, self.keys, self.value_size or self.size, 3),
            self.attn_mask(dtype, device) if self.mask else None,
        ]

    def attn_mask(self, dtype, device):
        """Those with an axis of queries hide all the keys from the second."""
        kind, axes = self.mask.split()
        lengths = zip("bhqk", (self.batch, self.heads, self.queries, self.keys), strict=True)
        shape = [n if name in axes else 1 for name, n in lengths]
        values = random(*shape, dtype=torch.float32, device=device, seed=4).detach()
        visible = values > -0.5
        visible[:, :, 1:2] = False
        if kind == "boolean":
            return visible
        values = values.masked_fill(~visible, -math.inf)
        return values.to(torch.float32 if kind == "float32" else dtype).requires_grad_(
            kind != "fixed"
        )

    def ours(self, q, k, v, mask):
        if self.causal == "lower":
            with warnings.catch_warnings(action="ignore"):  # of queries that see no key
                mask = causal_lower_right(self.queries, self.keys)
        placement = dict(self.placement)
        if "ids" in placement:
            placement["ids"] = {a: ids.to(q.device) for a, ids in placement["ids"].items()}
        options = {"scale": self.scale, "enable_gqa": self.key_heads is not None, "key": self.key}
        causal = self.causal == "upper"
        return scaled_dot_product_attention(q, k, v, mask, self.p, causal, **options, **placement)

    def kept(self, shape):
        return written_out.keep(self.key, shape, self.p, **self.placement)

    def exact(self, q, k, v, mask):
        diagonal = {"": None, "upper": 0, "lower": self.keys - self.queries}[self.causal]
        return written_out.attention(q, k, v, mask, self.p, self.kept, diagonal, self.scale)

    def check(self, dtype, device):
        inputs = self.tensors(dtype, device)
        actual = with_gradients(self.ours, *inputs)
        expected = with_gradients(self.exact, *widened(*inputs))
        # Rounding the result alone costs a fifth of eps, and one wrong bit of a mask far more.
        limit = torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 16)
        for a, e in zip(actual, expected, strict=True):
            assert error(a, e) < max(limit, torch.finfo(a.dtype).eps)  # a mask has its own type
        assert [t.dtype for t in actual[:4]] == [dtype] * 4


def ids(*values):
    return torch.tensor(values)


CASES = {
    "whole tiles": Case(queries=128, keys=256, size=64, transposed=True),
    "odd lengths": Case(queries=67, keys=197, key=isodrop.Key(1, 2, 2**64 - 1001)),
    "one query": Case(queries=1),
    "causal": Case(queries=200, keys=200, causal="upper", batch=1),
    "causal, whole tiles": Case(queries=256, keys=256, size=128, causal="upper", batch=1),
    "causal, more keys": Case(queries=40, keys=300, causal="upper"),
    "causal, more queries": Case(queries=200, keys=50, causal="upper"),
    "lower right": Case(queries=70, keys=230, causal="lower"),
    "lower right, blind queries": Case(queries=230, keys=70, causal="lower"),
    "boolean": Case(mask="boolean bhqk", keys=150),
    "padding": Case(mask="boolean bk", size=64, transposed=True),
    "boolean and causal": Case(mask="boolean qk", causal="upper"),
    "boolean by query": Case(mask="boolean bq"),
    "additive": Case(mask="fixed bqk", size=128),
    "bias of T5": Case(mask="learned hqk", scale=1.0 / 8, size=64),
    "full bias, causal": Case(mask="learned bhqk", causal="upper", queries=140, keys=140),
    "float32 bias": Case(mask="float32 qk", size=128, keys=96, batch=1),
    "bias by key": Case(mask="learned bk"),
    "grouped": Case(heads=6, key_heads=2, causal="upper", batch=1, size=128),
    "one head of keys": Case(heads=3, key_heads=1, mask="learned hqk"),
    "sizes of 80 and 40": Case(size=80, value_size=40),
    "size of 20": Case(size=20),
    "scale": Case(scale=0.3, p=0.7),
    "all dropped": Case(p=1.0),
    "shard": Case(placement={"global_shape": (5, 7, 100, 101), "origin": (3, 4, 30, 11)}),
    "converted": Case(
        causal="upper", placement={**VIRTUAL, "origin": (0, 3, 500, 0), "ids": {0: ids(2**40, -7)}}
    ),
    "ids of queries and keys": Case(
        queries=5,
        keys=4,
        placement={
            "global_shape": (2, 2, 9, 256),
            "ids": {2: ids(8, 0, 1, 7, 3), 3: ids(5, 1, 9, 2)},
        },
    ),
    "shared axes": Case(placement={"shared_axes": (1, 2)}),
}


def random_case(seed):
    r = plain_random.Random(seed)
    batch, key_heads, group = r.randint(1, 3), r.randint(1, 2), r.randint(1, 2)
    queries, keys = (r.choice([r.randint(3, 300), r.choice([128, 256])]) for _ in range(2))
    causal = r.choice(["", "", "upper", "lower"])
    axes = "".join(a for a in "bhq" if r.random() < 0.6) + "k"
    mask = "" if causal == "lower" else r.choice(["", f"boolean {axes}", f"learned {axes}"])
    samples = ids(*(r.randrange(2**30) for _ in range(batch)))
    placement = {**VIRTUAL, "origin": (0, r.randrange(9), r.randrange(99), 0), "ids": {0: samples}}
    return Case(
        batch,
        key_heads * group,
        key_heads,
        queries,
        keys,
        causal=causal,
        mask=mask,
        transposed=r.random() < 0.5,
        key=isodrop.Key(r.getrandbits(64), r.getrandbits(64), r.getrandbits(64)),
        placement=r.choice([{}, placement]),
    )
