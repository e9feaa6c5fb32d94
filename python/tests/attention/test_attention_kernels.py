"""The fused kernels of attention: on a GPU, in Triton's interpreter, and compiled for three GPUs.

A process has either the compiler or the interpreter, so one test runs this file again with
TRITON_INTERPRET=1.
"""

import dataclasses
import os
import subprocess
import sys
from unittest.mock import MagicMock

import pytest
import torch
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import attention_reference as written_out
import isodrop
from attention_cases import CASES, Case, random_case
from attention_reference import KEY, error, random, widened, with_gradients
from converted import Calls
from isodrop.torch import convert, scaled_dot_product_attention, set_batch
from isodrop.torch._attention import bits, blocks, operators, tuning
from model_reference import keep

pytest.importorskip("triton")
import attention_compiling
from isodrop.torch._attention import fused, launching, problem, shortcut

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
BY_BLOCKS = blocks.backward
not_interpreted = pytest.mark.skipif(INTERPRETED, reason="runs in the first process")


@pytest.fixture
def device(request, monkeypatch):
    """Where the kernels run. Going by blocks instead is a failure."""
    monkeypatch.delattr(blocks, "forward")
    monkeypatch.delattr(blocks, "backward")
    if INTERPRETED:
        import attention_interpreter

        attention_interpreter.check_addresses(monkeypatch)
        attention_interpreter.hurry(monkeypatch)
        attention_interpreter.allow_new_numpy(monkeypatch)
        monkeypatch.setattr(operators, "_runs_kernels", lambda _: True)
        monkeypatch.setattr(tuning, "is_hopper", lambda _: True)
    return "cpu" if INTERPRETED else request.getfixturevalue("gpu")


@pytest.fixture(autouse=True)
def own_plans():
    """Tests change what plans are made from."""
    problem.kept.clear()
    yield
    problem.kept.clear()


@pytest.fixture(autouse=True)
def nan_in_new_memory(monkeypatch):
    """So that a result which is never written, or depends on such memory, shows."""

    def filled(allocate):
        def new(*arguments, **options):
            tensor = allocate(*arguments, **options)
            if type(tensor) is torch.Tensor:
                tensor.untyped_storage().fill_(255)
            return tensor

        return new

    for name in ("new_empty", "new_empty_strided"):
        monkeypatch.setattr(torch.Tensor, name, filled(getattr(torch.Tensor, name)))


@not_interpreted
def test_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:logging", __file__]
    environment = {**os.environ, "TRITON_INTERPRET": "1", "ISODROP_REQUIRE_GPU": "0"}
    environment |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=environment, check=True)


@pytest.mark.parametrize("name", CASES)
def test_float16(device, name):
    CASES[name].check(torch.float16, device)


@pytest.mark.parametrize("name", CASES)
def test_bfloat16(gpu, device, name):
    """The interpreter has no bfloat16."""
    CASES[name].check(torch.bfloat16, device)


@pytest.mark.parametrize("name", ["odd lengths", "lower right", "padding", "full bias, causal"])
def test_portable_tiles(device, monkeypatch, name):
    monkeypatch.setattr(tuning, "is_hopper", lambda _: False)
    CASES[name].check(torch.float16, device)


def assert_same(a, b):
    """Two compiled variants of a kernel may round differently, but seldom."""
    assert torch.equal(a, b) if INTERPRETED else error(a, b.double()) < 3e-4


def cut_small(monkeypatch, piece_bytes):
    monkeypatch.setattr(fused, "piece_bytes", lambda _: piece_bytes)
    monkeypatch.setattr(bits, "STEP_WEIGHTS", 1)
    problem.kept.clear()


@pytest.mark.parametrize("seed", range(1, 4) if INTERPRETED else range(8))
def test_random_cases_in_random_pieces(device, monkeypatch, seed):
    cut_small(monkeypatch, 4 ** (5 + seed % 4))
    random_case(seed).check(torch.float16, device)


ROOMY = {"global_shape": (9, 9, 1024, 1024)}
CUTS = {
    "bands": (Case(1, 2, 1, queries=140, keys=270, causal="lower"), 1),
    "bands of whole tiles": (
        Case(1, 1, queries=270, keys=140, mask="boolean qk", placement=ROOMY),
        1,
    ),
    "groups of heads": (Case(1, 6, 3, queries=20, keys=20), 1500),
    "samples": (Case(3, 1, queries=20, keys=20, mask="learned bqk"), 700),
    "steps": (Case(2, 1, queries=270, keys=270, causal="upper"), 10**9),
    "steps of whole tiles": (
        Case(1, 2, queries=270, keys=300, causal="lower", placement=ROOMY),
        10**9,
    ),
}


@pytest.mark.parametrize("name", CUTS)
def test_pieces_and_steps_change_no_bit(device, monkeypatch, name):
    case, piece_bytes = CUTS[name]
    inputs = case.tensors(torch.float16, device)
    whole = with_gradients(case.ours, *inputs)
    cut_small(monkeypatch, piece_bytes)
    for a, b in zip(with_gradients(case.ours, *inputs), whole, strict=True):
        assert_same(a, b)


@pytest.mark.parametrize("keys", [128, 101])
def test_the_mask_is_exactly_that_of_the_weights(device, keys):
    """With equal scores and one-hot vectors, the result and a gradient each show the mask."""
    shape, place = (2, 3, 128, keys), {"global_shape": (9, 5, 400, keys), "origin": (6, 1, 203, 0)}
    q, k = (torch.zeros(2, 3, n, 32, dtype=torch.float16, device=device) for n in (128, keys))
    v = torch.eye(keys, 128).to(q).expand(2, 3, keys, 128).requires_grad_()
    out = scaled_dot_product_attention(q, k, v, dropout_p=0.4, key=KEY, **place)
    (dv,) = torch.autograd.grad(out, v, torch.eye(128).to(q).expand_as(out))
    kept = written_out.keep(KEY, shape, 0.4, **place)
    assert torch.equal(kept, torch.from_numpy(isodrop.mask(KEY, shape, p=0.4, **place)))
    assert torch.equal(out[..., :keys].cpu() != 0, kept)
    assert torch.equal(dv.mT.cpu() != 0, kept)


def test_a_row_of_huge_finite_masks_attends_evenly(device):
    """Transformers hides keys with the lowest float. In a row of those, no key is hidden."""
    case = Case(batch=1, heads=1)
    q, k, v, _ = case.tensors(torch.float16, device)
    mask = torch.zeros(case.queries, case.keys, device=device)
    mask[3] = mask[:, 50:] = torch.finfo(torch.float32).min
    actual = with_gradients(case.ours, q, k, v, mask)
    expected = with_gradients(case.exact, *widened(q, k, v, mask))
    assert all(error(a, e) < 1e-3 for a, e in zip(actual, expected, strict=True))


@pytest.mark.parametrize("leading", [(), (3,)])
def test_fewer_axes_and_other_strides(device, leading):
    case = Case(queries=40, keys=40)
    q, k, v = (
        random(*leading, 32, 40, dtype=torch.float16, device=device, seed=s).mT for s in range(3)
    )
    mask = random(40, 40, dtype=torch.float16, device=device).mT
    actual = with_gradients(case.ours, q, k, v, mask)
    expected = with_gradients(case.exact, *widened(q, k, v, mask))
    assert all(error(a, e) < 1e-3 for a, e in zip(actual, expected, strict=True))


def test_elements_beyond_32_bit_offsets(device):
    """Only the pages that hold the three samples are touched."""
    case = Case(batch=3, heads=1, queries=16, keys=32, mask="learned bqk")
    memory = torch.empty(2**31 + 2**13, dtype=torch.float16, device=device)
    inputs = case.tensors(torch.float16, device)
    spread = [
        memory.as_strided(t.shape, (2**30, *t.stride()[1:]), 2**11 * n).copy_(t.detach()).detach()
        for n, t in enumerate(inputs)
    ]
    actual = with_gradients(case.ours, *(t.requires_grad_() for t in spread))
    for a, b in zip(actual, with_gradients(case.ours, *inputs), strict=True):
        assert_same(a, b)


@pytest.mark.parametrize("mask", ["learned qk", "boolean bk"])
def test_one_shape_at_other_addresses_and_strides(device, mask):
    """On a GPU, a second call repeats the launches of the first that was like it."""
    case = Case(batch=2, heads=1, queries=16, keys=32, mask=mask)
    inputs = case.tensors(torch.float16, device)
    expected = with_gradients(case.exact, *widened(*inputs))
    for before, after in [(0, 16), (1, 15), (1, 2)] * (1 if INTERPRETED else 2):
        moved = [torch.nn.functional.pad(t, (before, after))[..., before:-after] for t in inputs]
        actual = with_gradients(case.ours, *moved)
        assert all(error(a, e) < 1e-3 for a, e in zip(actual, expected, strict=True))


def column_major(tensor):
    return tensor.mT.contiguous().mT


@pytest.mark.parametrize("mask", ["", "boolean bk", "fixed qk"])
@pytest.mark.parametrize("unpack", [torch.clone, column_major])
def test_saved_tensors_and_dout_in_other_layouts(device, mask, unpack):
    case = Case(batch=2, heads=1, queries=16, keys=32, mask=mask)
    inputs = case.tensors(torch.float16, device)
    wide = widened(*inputs)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
        out = case.ours(*inputs)
    expected = torch.autograd.grad(case.exact(*wide).sum(), wide[:3])
    for dout in (torch.ones_like(out), out.new_ones(()).expand_as(out)):
        actual = torch.autograd.grad(out, inputs[:3], dout, retain_graph=True)
        assert all(error(a, e) < 2e-3 for a, e in zip(actual, expected, strict=True))


@pytest.mark.parametrize("mask", ["boolean bk", "fixed qk"])
def test_a_mask_is_saved_at_its_own_size(device, mask):
    """A hook that copies it, as save_on_cpu does, would otherwise fill the weights' shape."""
    case = Case(batch=2, heads=2, queries=16, keys=48, mask=mask)
    inputs = case.tensors(torch.float16, device)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        case.ours(*inputs)
    assert [t.numel() for t in saved if t.data_ptr() == inputs[3].data_ptr()] == [inputs[3].numel()]


@pytest.mark.parametrize("most_kept", [0, 2**19])
def test_backward_with_kept_bits_and_with_new_ones(device, most_kept, monkeypatch):
    """The first backward lets go of any that were kept."""
    monkeypatch.setattr(shortcut, "_MOST_WORDS_KEPT", most_kept)
    case = Case(batch=2, heads=1, queries=16, keys=32)
    inputs = case.tensors(torch.float16, device)
    wide = widened(*inputs)
    expected = torch.autograd.grad(case.exact(*wide).sum(), wide[:3])
    out = case.ours(*inputs)
    assert (out.grad_fn.words is not None) == (most_kept > 0)
    for _ in range(2):
        actual = torch.autograd.grad(out, inputs[:3], torch.ones_like(out), retain_graph=True)
        assert all(error(a, e) < 2e-3 for a, e in zip(actual, expected, strict=True))
        assert out.grad_fn.words is None


def test_a_checkpoint_that_is_watched_only_in_backward(device):
    """The recomputation then goes through the operator, and must save what forward did."""
    case = Case(batch=2, heads=1, queries=16, keys=32, mask="boolean bk")
    inputs = case.tensors(torch.float16, device)
    wide = widened(*inputs)
    out = checkpoint(case.ours, *inputs, use_reentrant=False)
    with FlopCounterMode(display=False):
        actual = torch.autograd.grad(out.sum(), inputs[:3])
    expected = torch.autograd.grad(case.exact(*wide).sum(), wide[:3])
    assert all(error(a, e) < 2e-3 for a, e in zip(actual, expected, strict=True))


def test_a_launch_is_repeated_only_for_the_same_types_strides_and_alignment(monkeypatch):
    """Hooks can change any of them in a saved tensor."""
    monkeypatch.setattr(launching, "_IS_NVIDIA", True)
    monkeypatch.setattr(launching, "_repeater", MagicMock())
    kernel = MagicMock()
    launch, dispatch = launching.Launch(kernel, 1, ()), kernel[1, 1, 1]
    dispatch.return_value.metadata.instrumentation_mode = ""
    x = torch.zeros(4, 4)
    for count, tensor in enumerate([x, x.half(), x.mT, x[:, 1:]], 1):
        launch(tensor)
        launch(x.clone())
        assert dispatch.call_count == count


def test_second_derivative_of_a_fused_call(device, monkeypatch):
    def curvature(attend, q, *others):
        (dq,) = torch.autograd.grad(attend(q, *others).square().sum(), q, create_graph=True)
        return torch.autograd.grad(dq.square().sum(), q)[0]

    monkeypatch.setattr(blocks, "backward", BY_BLOCKS, raising=False)
    case = Case(batch=1, heads=1, queries=16, keys=32)
    inputs = case.tensors(torch.float16, device)
    assert error(curvature(case.ours, *inputs), curvature(case.exact, *widened(*inputs))) < 5e-3


def test_one_shape_with_other_constants(device):
    first = Case(batch=1, heads=2, queries=16, keys=32)
    for change in [
        {},
        {"key": isodrop.Key(5)},
        {"p": 0.5},
        {"scale": 0.3},
        {"causal": "upper"},
        {"causal": "lower"},
        {"key_heads": 1},
        {"value_size": 16},
        {"placement": ROOMY},
        {"mask": "boolean k"},
        {"mask": "boolean qk"},
        {"mask": "fixed qk"},
        {"mask": "learned qk"},
        {"mask": "float32 qk"},
    ]:
        dataclasses.replace(first, **change).check(torch.float16, device)
    if not INTERPRETED:
        first.check(torch.bfloat16, device)


def test_later_passes_of_a_converted_model(device):
    """Calls that differ in one thing, each often enough to be taken for a repetition."""
    samples, shape = [5, 70000], (2, 1, 16, 16)
    q, k, v = (random(*shape, dtype=torch.float16, device=device, seed=s) for s in range(3))
    bias = random(*shape, dtype=torch.float16, device=device, seed=3).detach().contiguous()
    calls = [
        {},
        {"dropout_p": 0.5},
        {"scale": 0.5},
        {"is_causal": True},
        {"attn_mask": bias},
        {"attn_mask": bias.detach().requires_grad_()},
        {"attn_mask": bias[0, 0]},
        {"key": k[:1]},
        {"query": q.float(), "autocast": True},
    ]

    def attend(query=q, key=k, attn_mask=None, dropout_p=0.25, autocast=False, **options):
        with torch.autocast(device, torch.float16, autocast):
            return F.scaled_dot_product_attention(query, key, v, attn_mask, dropout_p, **options)

    def exact(kept, query=q, key=k, attn_mask=None, dropout_p=0.25, is_causal=False, **options):
        diagonal, scale = 0 if is_causal else None, options.get("scale")
        given = query, key, v, attn_mask, dropout_p
        return written_out.attention(*given, lambda _: kept, diagonal, scale)

    model = convert(Calls(lambda _: [attend(**call) for call in calls]), seed=0)
    for step in range(4):
        set_batch(model, step, samples)
        for draw, (call, out) in enumerate(zip(calls, model(q), strict=True)):
            p, mask = call.get("dropout_p", 0.25), call.get("attn_mask")
            kept = keep("", samples, shape[1:], p, step=step, draw=draw).to(device)
            leaves = [q, k, v, mask] if mask is not None and mask.requires_grad else [q, k, v]
            actual, expected = (
                [y, *torch.autograd.grad(y, leaves, torch.ones_like(y), retain_graph=True)]
                for y in (out, exact(kept, **call))
            )
            for a, e in zip(actual, expected, strict=True):
                assert error(a.detach(), e.detach().double()) < 2e-3


def test_checkpointed_and_compiled(device):
    case = Case(batch=1, queries=20, keys=30, mask="learned hk", transposed=True)
    inputs = case.tensors(torch.float16, device)

    def plain(*tensors):
        return scaled_dot_product_attention(*tensors, 0.25, key=KEY)

    def recomputed(*tensors):
        return checkpoint(plain, *tensors, use_reentrant=False)

    expected = with_gradients(plain, *inputs)
    for function in (recomputed, torch.compile(recomputed, fullgraph=True, backend="aot_eager")):
        assert_close(with_gradients(function, *inputs), expected, rtol=0, atol=0, check_stride=True)


def test_as_accurate_as_flash_on_the_cpu(device):
    """That kernel has no dropout, so this takes a rate at which nothing is dropped."""
    case = Case(batch=1, heads=1, queries=192, keys=192, size=64, p=1e-12)
    inputs = case.tensors(torch.float16, "cpu")
    exact = with_gradients(case.exact, *widened(*inputs))
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        theirs = with_gradients(torch.nn.functional.scaled_dot_product_attention, *inputs)
    ours = with_gradients(case.ours, *case.tensors(torch.float16, device))
    for our, their, e in zip(ours, theirs, exact, strict=True):
        print(f"{error(our.cpu(), e) / error(their, e):.2f} times flash's error")
        assert error(our.cpu(), e) < 2 * error(their, e)


def test_on_another_stream_and_the_last_gpu(gpu, device):
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    case = Case(mask="boolean bk", causal="upper")
    inputs = case.tensors(torch.float16, last)
    expected = with_gradients(case.ours, *inputs)
    torch.cuda.synchronize(last)
    with torch.cuda.stream(torch.cuda.Stream(last)):
        late = [torch.zeros_like(t) for t in inputs]
        torch.cuda._sleep(10**8)  # a kernel on any other stream would read the zeros
        late = [t.add_(s.detach()) for t, s in zip(late, inputs, strict=True)]
        actual = with_gradients(case.ours, *(t.requires_grad_() for t in late[:3]), late[3])
    torch.cuda.synchronize(last)
    assert all(map(torch.equal, actual, expected))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("length", "size", "causal"), [(512, 64, ""), (2048, 128, "upper")])
def test_as_accurate_as_flash_and_deterministic(gpu, device, dtype, length, size, causal):
    """Flash has a mask of its own, which one-hot values reveal, 128 keys at a time."""
    case = Case(1, 2, queries=length, keys=length, size=size, causal=causal, p=0.1)
    q, k, v, _ = case.tensors(dtype, device)

    def flash(q, k, v):
        torch.manual_seed(0)
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, None, 0.1, bool(causal)
            )

    def exact_flash(q, k, v):
        return written_out.attention(q, k, v, None, 0.1, lambda _: kept, 0 if causal else None)

    one_hot = torch.eye(length).to(v).expand(1, 2, -1, -1).split(size, -1)
    kept = torch.cat([flash(q * 0, k, part.contiguous()) != 0 for part in one_hot], -1)
    theirs = map(
        error, with_gradients(flash, q, k, v), with_gradients(exact_flash, *widened(q, k, v))
    )
    actual = with_gradients(case.ours, q, k, v, None)
    ours = map(error, actual, with_gradients(case.exact, *widened(q, k, v, None)))
    for our_error, their_error in zip(ours, theirs, strict=True):
        print(f"{our_error / their_error:.2f} times flash's error of {their_error:.1e}")
        assert our_error < 2 * their_error < 2 * torch.finfo(dtype).eps
    for _ in range(5):
        assert all(map(torch.equal, with_gradients(case.ours, q, k, v, None), actual))


def test_memory_is_linear_and_no_mask_is_stored(gpu, device):
    length = 2**16  # one head's bits are 512 MiB
    q, k, v = (
        random(1, 1, length, 64, dtype=torch.bfloat16, device=device, seed=s) for s in range(3)
    )
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = scaled_dot_product_attention(q, k, v, dropout_p=0.1, key=KEY)
    assert torch.cuda.memory_allocated() - before < 1.5 * out.nbytes
    (dq,) = torch.autograd.grad(out, q, v.detach())
    assert torch.cuda.max_memory_allocated() - before < 2**27 + 5 * out.nbytes
    place = {"global_shape": (1, 1, length, length), "origin": (0, 0, length - 8, 0)}
    exact_q = q.detach()[:, :, -8:].double().requires_grad_()
    exact = Case(p=0.1, placement=place).exact(exact_q, k.detach(), v.detach(), None)
    exact.backward(v.detach()[:, :, -8:].double())
    assert error(out.detach()[:, :, -8:], exact.detach()) < 2**-7
    assert error(dq[:, :, -8:], exact_q.grad) < 2**-7


@not_interpreted
@pytest.mark.parametrize("target", attention_compiling.TARGETS)
def test_compiles_without_a_gpu(target, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    attention_compiling.check(monkeypatch, target)
