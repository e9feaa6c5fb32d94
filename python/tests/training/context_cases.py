"""For parallel_cases.py: PyTorch's context parallelism gives one process's attention and masks."""

import contextlib
import functools

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import DTensor, Shard
from torch.distributed.tensor.experimental import context_parallel
from torch.distributed.tensor.experimental._context_parallel import _attention as pytorch
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import isodrop.torch as iso
import model_reference
import model_zoo as zoo
from converted import Calls
from support import KEY, factors, layer_keys, mesh, sample

SAMPLES, LENGTH, P = [4, 1], 24, 0.3


@contextlib.contextmanager
def split(over, *tensors, axis=1, length=LENGTH):
    """Yields the positions that PyTorch has left this rank, and its parts of the tensors."""
    buffers = [torch.arange(length), *[tensor.clone() for tensor in tensors]]
    axes = [0] + [axis] * len(tensors)
    options = {"buffers": buffers, "buffer_seq_dims": axes, "no_restore_buffers": set(buffers)}
    with contextlib.ExitStack() as stack:  # PyTorch 2.11 would stay switched on after a failure
        context = context_parallel(over, **options)
        context.__enter__()
        stack.callback(context.__exit__, None, None, None)
        yield buffers


def values(*shape):
    return torch.tensor(sample(*shape))


def written_out(query, keys, value, scale, causal):
    keys, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1) for t in (keys, value))
    scores = query @ keys.mT / query.shape[-1] ** 0.5
    if causal:
        scores = scores.where(torch.ones_like(scores).tril() > 0, -torch.inf)
    return (scores.softmax(-1) * scale) @ value


def attention(caller, causal=True, ranks=4, length=LENGTH):
    """Against attention written out, with the masks of the manual's formula."""
    if length % (2 * ranks) and torch.__version__ < "2.16":
        pytest.skip("this PyTorch balances every length, and so refuses this one")
    query, shape = values(2, 4, length, 8), (2, 4, length, length)
    tensors = [query, *values(2, 2, 2, length, 8)]
    options = {"dropout_p": P, "is_causal": causal, "enable_gqa": True}
    if caller.startswith("converted"):
        library = iso if caller == "converted isodrop" else F
        attend = iso.convert(Calls(lambda *t: library.scaled_dot_product_attention(*t, **options)))
        iso.set_batch(attend, 0, SAMPLES)
        scale = model_reference.factors("", SAMPLES, shape[1:], P)
    else:
        key = KEY if caller == "keyed" else None
        attend = functools.partial(iso.scaled_dot_product_attention, **options, key=key)
        scale = factors(key or layer_keys(7, 1)[0], shape, P, query)
    torch.manual_seed(7)
    over = mesh(4) if ranks == 4 else mesh(2, 2)["tensor"]
    with split(over, *tensors, axis=2, length=length) as (positions, *parts), torch.enable_grad():
        out = attend(*[part.requires_grad_() for part in parts])
        found = [out, *torch.autograd.grad(out.sin().sum(), parts)]
    out = written_out(*[tensor.requires_grad_() for tensor in tensors], scale, causal)
    expected = [out, *torch.autograd.grad(out.sin().sum(), tensors)]
    assert_close(found, [tensor[:, :, positions] for tensor in expected], rtol=1e-4, atol=1e-4)


def without_load_balancing(case):
    pytorch._cp_options.enable_load_balance = False
    try:
        case()
    finally:
        pytorch._cp_options.enable_load_balance = True


def compare(build, run, x, over, axis=1):
    """run(model, x, positions) on all ranks, against one process. The gradients are sums."""
    alone, model = build(False), build(True)
    iso.set_batch(alone, 3, SAMPLES)
    expected = run(alone, x, torch.arange(LENGTH))
    expected.sin().sum().backward()
    iso.set_batch(model, 3, SAMPLES)
    with split(over, x, axis=axis) as (positions, part), torch.enable_grad():
        y = run(model, part, positions)
        y.sin().sum().backward()
    assert_close(y, expected.index_select(axis, positions), rtol=1e-4, atol=1e-4)
    gradients = zoo.gradients(getattr(model, "_orig_mod", model))
    for gradient in gradients.values():
        dist.all_reduce(gradient, group=over.get_group())
    zoo.assert_same_gradients(gradients, zoo.gradients(alone))


def language_model(name, reentrant=None, is_tensor_parallel=False):
    def build(is_split):
        model = zoo.build(name)
        if is_split and reentrant is not None:
            model.gradient_checkpointing_enable({"use_reentrant": reentrant})
        for layer in model.layers if is_split and is_tensor_parallel else ():
            plan = {f"{part}_proj": ColwiseParallel() for part in "qkv"}
            plan["o_proj"] = RowwiseParallel()
            parallelize_module(layer.self_attn, mesh(2, 2)["tensor"], plan)
        return model

    def run(model, tokens, positions):
        # With no attention mask, Transformers would take a jump in the positions for a new sample.
        given = {"position_ids": positions.expand_as(tokens), "attention_mask": tokens >= 0}
        return model(tokens, **given)[0]

    tokens = torch.arange(2 * LENGTH).view(2, LENGTH) * 7 % (zoo.WORDS - 1) + 1
    compare(build, run, tokens, mesh(2, 2)["data"] if is_tensor_parallel else mesh(4))


def transformer_layer(batch_first=True, compiled=False):
    """As wide as a rank's sequence is long."""

    def build(is_split):
        layer = nn.TransformerEncoderLayer(LENGTH // 4, 2, 8, P, batch_first=batch_first)
        model = zoo.initialize(iso.convert(layer, seed=5))
        if is_split and compiled:
            return torch.compile(model, backend="aot_eager", fullgraph=True)
        return model

    x = values(2, LENGTH, LENGTH // 4)
    x = x if batch_first else x.transpose(0, 1).contiguous()
    compare(build, lambda model, x, _: model(x), x, mesh(4), axis=int(batch_first))


class Layouts(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.table = nn.Parameter(torch.ones(8)), nn.Dropout()

    def forward(self, x, positions):
        x = F.dropout(x * F.dropout(self.weight)) + self.table(positions[:, None].expand(-1, 8) / 9)
        heads = x.unflatten(2, (2, 4)).transpose(1, 2)
        heads = F.dropout(F.scaled_dot_product_attention(heads, heads, heads, dropout_p=P))
        x = F.dropout(heads.transpose(1, 2)).flatten(2)
        x = F.dropout(x.flatten(0, 1)).view_as(x)
        return iso.bias_dropout_add(F.dropout1d(x), None, x) * x.new_empty(2, 1, 1).bernoulli_(0.9)


def layouts(way):
    """Compiled code has run without context parallelism before, and must notice it."""
    x = values(2, LENGTH, 8)

    def run(model, *inputs):
        return (
            checkpoint(model, *inputs, use_reentrant=False)
            if way == "checkpoint"
            else model(*inputs)
        )

    def build(is_split):
        model = iso.convert(Layouts(), seed=5, batch_axis={"table": None})
        if is_split and way == "compiled":
            model.compile(backend="aot_eager", fullgraph=True)
            iso.set_batch(model, 0, SAMPLES)
            model(x[:, : LENGTH // 4].clone(), torch.arange(LENGTH // 4))
        return model

    compare(build, run, x, mesh(4))


def attend(x, **options):
    return F.scaled_dot_product_attention(x, x, x, dropout_p=P, **options)


def compiled_for_several_shapes():
    def layer(x):
        return F.dropout(attend(F.dropout(x)[:, None], is_causal=True)[:, 0])

    model = iso.convert(Calls(layer))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for batch, length in [(2, 8), (3, 8), (3, 16)]:
        x = values(batch, length, 5)
        iso.set_batch(model, 0, range(batch))
        expected = model(x)
        iso.set_batch(model, 0, range(batch))
        with split(mesh(4), x, length=length) as (positions, part):
            assert_close(compiled(part), expected[:, positions])


def refusals():
    for function, error, text in [
        (lambda x: F.dropout(x), RuntimeError, "cannot tell which axis"),
        (lambda x: F.dropout(attend(x)[:, 0, ::2]), RuntimeError, "cannot tell which axis"),
        (lambda x: F.dropout(attend(x).mean((1, 2))), RuntimeError, "cannot tell which axis"),
        (lambda x: (F.dropout(x[:, :, 0]), attend(x)), RuntimeError, "length 3 for the sequence"),
        (lambda x: attend(x, attn_mask=torch.ones(1, 1, 6, LENGTH)), ValueError, "attn_mask"),
    ]:
        model = iso.convert(Calls(function))
        iso.set_batch(model, 0, SAMPLES)
        with split(mesh(4), values(2, 3, LENGTH, 4), axis=2) as (_, x):
            with pytest.raises(error, match=text):
                model(x)
            dist.barrier()


def by_parallel_style():
    """PyTorch's other way to switch it on: the layers get DTensors, and nothing names the mesh."""
    model, x = iso.convert(Calls(lambda f, x: f(x))), values(2, 2, LENGTH, 4)
    with split(mesh(4), x, axis=2) as (positions, part):
        pass
    iso.set_batch(model, 0, SAMPLES)
    pytorch._dispatch_mode = pytorch._DispatchMode.MODULE_WRAPPER
    pytorch._enable_context_parallel_dispatcher()
    try:
        y = model(
            functools.partial(attend, is_causal=True), DTensor.from_local(part, mesh(4), [Shard(2)])
        )
        with pytest.raises(RuntimeError, match=r"only under torch\.distributed"):
            model(F.dropout, part[:, 0])
    finally:
        pytorch._disable_context_parallel_dispatcher()
    scale = model_reference.factors("", SAMPLES, (2, LENGTH, LENGTH), P)
    assert_close(y.to_local(), written_out(x, x, x, scale, True)[:, :, positions])


case = functools.partial
CASES = {
    "context-attention": case(attention, "converted"),
    "context-attention-two-ranks": case(attention, "converted", ranks=2),
    "context-attention-not-causal": case(attention, "converted", causal=False),
    "context-attention-odd-length": case(attention, "converted", length=12),
    "context-attention-unbalanced": case(without_load_balancing, case(attention, "converted")),
    "context-attention-of-isodrop": case(attention, "converted isodrop"),
    "context-attention-keyed": case(attention, "keyed"),
    "context-attention-keyless": case(attention, "keyless"),
    "context-gpt2": case(language_model, "gpt2"),
    "context-gpt2-checkpoints": case(language_model, "gpt2", reentrant=True),
    "context-bert": case(language_model, "bert", reentrant=False),
    "context-opt": case(language_model, "opt"),
    "context-llama-tensor": case(language_model, "llama", is_tensor_parallel=True),
    "context-layer": transformer_layer,
    "context-layer-sequence-first": case(transformer_layer, batch_first=False),
    "context-layer-unbalanced": case(without_load_balancing, transformer_layer),
    "context-layouts": case(layouts, "plain"),
    "context-layouts-checkpoint": case(layouts, "checkpoint"),
    "context-refusals": refusals,
    "context-by-parallel-style": by_parallel_style,
    "context-layer-compiled": case(transformer_layer, compiled=True),
    "context-compiled-shapes": compiled_for_several_shapes,
    "context-layouts-compiled": case(layouts, "compiled"),
}
