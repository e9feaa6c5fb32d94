"""scaled_dot_product_attention by blocks, and with autograd, the compiler and CUDA graphs."""

import contextlib
import types

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import attention_reference as written_out
import isodrop
from attention_cases import CASES, VIRTUAL, Case, random_case
from attention_reference import KEY, random, with_gradients
from isodrop.torch import scaled_dot_product_attention as attention
from isodrop.torch._attention import blocks, operators
from isodrop.torch._attention.problem import Problem
from support import layer_keys, selective

theirs = torch.nn.functional.scaled_dot_product_attention


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "CPU_WEIGHTS", 1)
    monkeypatch.setattr(blocks, "GPU_WEIGHTS", 1)


def tensors(*shapes, dtype=torch.float64, device="cpu"):
    return [random(*shape, dtype=dtype, device=device, seed=n) for n, shape in enumerate(shapes)]


def typical(device):
    """In the type that takes each device's usual path."""
    return tensors(
        *[(2, 2, 40, 32)] * 3,
        dtype=torch.float32 if device == "cpu" else torch.bfloat16,
        device=device,
    )


@pytest.mark.parametrize("name", CASES)
def test_cases(device, name):
    CASES[name].check(torch.float64, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_types_and_large_heads(device, dtype):
    Case(size=160, mask="learned hqk").check(dtype, device)


@pytest.mark.parametrize("seed", range(100, 110))
def test_random_cases(seed):
    random_case(seed).check(torch.float64, "cpu")


@pytest.mark.parametrize(
    ("shapes", "grouped"),
    [
        ([(9, 4), (7, 4), (7, 5)], False),
        ([(3, 9, 4), (7, 4), (1, 7, 4), (9, 7)], False),
        ([(2, 1, 3, 9, 4), (1, 2, 3, 7, 4), (2, 2, 1, 7, 4), (2, 1, 1, 7)], False),
        ([(2, 6, 9, 4), (1, 2, 7, 4), (2, 2, 7, 4)], True),
        ([(2, 6, 9, 4), (2, 2, 7, 4), (2, 3, 7, 4)], True),
        ([(0, 2, 9, 4)] * 3, False),
        ([(2, 0, 4), (2, 7, 4), (2, 7, 4)], False),
        ([(2, 9, 4), (2, 0, 4), (2, 0, 4)], False),
    ],
)
def test_shapes_mean_what_they_do_in_pytorch(shapes, grouped):
    """Hardly anything is dropped at this rate, and nothing with this key."""
    inputs = tensors(*shapes)
    actual = with_gradients(
        lambda *t: attention(*t, dropout_p=1e-12, enable_gqa=grouped, key=KEY), *inputs
    )
    assert_close(actual, with_gradients(lambda *t: theirs(*t, enable_gqa=grouped), *inputs))


@pytest.mark.parametrize("kind", ["boolean", "fixed"])
def test_a_query_that_sees_no_key_is_as_in_pytorch(device, kind):
    inputs = Case(mask=f"{kind} bqk").tensors(torch.float32, device)
    actual = with_gradients(lambda *t: attention(*t, 1e-12, key=KEY), *inputs)
    assert_close(actual, with_gradients(theirs, *inputs), rtol=1e-4, atol=1e-4)
    assert not actual[0][:, :, 1].any()


def test_no_dropout_is_pytorch_and_draws_no_key():
    inputs = typical("cpu")
    state = torch.get_rng_state()
    assert torch.equal(attention(*inputs, is_causal=True), theirs(*inputs, is_causal=True))
    assert torch.equal(torch.get_rng_state(), state)


def test_without_a_key_it_draws_one_as_the_layers_do(device):
    inputs = typical(device)
    torch.manual_seed(5)
    for key in layer_keys(5, 2):
        assert torch.equal(attention(*inputs, None, 0.3), attention(*inputs, None, 0.3, key=key))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_shards_equal_the_whole(axis):
    q, k, v = tensors(*[(4, 4, 12, 8)] * 3)
    whole = attention(q, k, v, None, 0.5, key=KEY)
    origin = [3 if a == axis else 0 for a in range(4)]
    box = tuple(slice(start, None) for start in origin)
    place = {"global_shape": (4, 4, 12, 12), "origin": origin}
    assert_close(attention(q[box], k[box[:2]], v[box[:2]], None, 0.5, key=KEY, **place), whole[box])


def test_second_derivatives():
    inputs = tensors((2, 5, 2), (1, 4, 2), (1, 4, 3), (5, 4))
    assert torch.autograd.gradgradcheck(
        lambda *t: attention(*t, 0.3, True, enable_gqa=True, key=KEY), inputs, fast_mode=True
    )


def test_second_derivatives_after_the_kernels(gpu):
    def penalty(function):
        return lambda q, k, v: torch.autograd.grad(
            function(q, k, v, None).sum(), q, create_graph=True
        )[0]

    case = Case()
    inputs = case.tensors(torch.float16, gpu)[:3]
    actual = with_gradients(penalty(case.ours), *inputs)
    expected = with_gradients(penalty(case.exact), *written_out.widened(*inputs))
    assert all(written_out.error(a, e) < 2e-3 for a, e in zip(actual, expected, strict=True))


def test_autocast(device):
    inputs = tensors(*[(2, 2, 40, 32)] * 3, (40, 40), dtype=torch.float32, device=device)
    expected = with_gradients(
        lambda *t: attention(*(x.bfloat16() for x in t), 0.3, key=KEY), *inputs
    )
    with torch.autocast(device, torch.bfloat16):
        actual = with_gradients(lambda *t: attention(*t, 0.3, key=KEY), *inputs)
    assert_close(actual, expected, rtol=0, atol=0)


def test_memory_is_not_quadratic():
    problem = Case(1, 1, queries=512, keys=512, size=8, causal="upper")
    inputs = problem.tensors(torch.float32, "cpu")
    with torch.profiler.profile(profile_memory=True) as profile:
        with_gradients(problem.ours, *inputs)
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert inputs[0].nbytes <= largest <= 2 * inputs[0].nbytes


def as_tensor(key, device):
    return torch.tensor([key.seed, key.subsequence, key.offset], device=device)


def converted(q, k, v, bias, key, samples):
    place = {**VIRTUAL, "origin": (0, 2, 0, 0), "ids": {0: samples}}
    return attention(q * 2, k, v, bias, 0.3, key=key, **place) * 2


def checkpointed(function, **options):
    return lambda *inputs: checkpoint(function, *inputs, **options)


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, **options)


VARIANTS = {
    "reentrant": lambda f: checkpointed(f, use_reentrant=True),
    "non-reentrant": lambda f: checkpointed(f, use_reentrant=False, preserve_rng_state=False),
    "selective": lambda f: checkpointed(f, use_reentrant=False, context_fn=selective),
    "compiled": compiled,
    "dynamic": lambda f: compiled(f, dynamic=True, backend="aot_eager"),
    "compiled checkpoint": lambda f: compiled(
        checkpointed(f, use_reentrant=False), backend="aot_eager"
    ),
}


def run(function, inputs, *rest):
    for tensor in inputs:
        tensor.grad = None
    out = function(*inputs, *rest)
    out.backward(inputs[0].detach())
    return [out.detach(), *(tensor.grad for tensor in inputs)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_recomputed_and_compiled(device, variant):
    torch.compiler.reset()
    inputs = [
        t.detach().transpose(1, 2).contiguous().transpose(1, 2).requires_grad_()
        for t in typical(device)
    ]
    inputs += tensors((2, 40, 40), dtype=inputs[0].dtype, device=device)
    function = VARIANTS[variant](converted)
    for step in range(2):
        key, samples = isodrop.Key(7, step), torch.tensor([5, step], device=device)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            actual = run(function, inputs, as_tensor(key, device), samples)
        assert_close(actual, run(converted, inputs, key, samples), rtol=0, atol=0)


@pytest.mark.parametrize("variant", ["non-reentrant", "compiled checkpoint"])
def test_recomputed_without_a_key(device, variant):
    def function(*inputs):
        return attention(*inputs, None, 0.3, True)

    torch.compiler.reset()
    inputs, wrapped = typical(device), checkpointed(function, use_reentrant=False)
    if variant == "compiled checkpoint":
        wrapped = compiled(wrapped, backend="aot_eager")
    torch.manual_seed(3)
    expected = run(function, inputs)
    torch.manual_seed(3)
    assert_close(run(wrapped, inputs), expected, rtol=0, atol=0)


def test_a_key_that_changes_before_backward(device):
    inputs, key = typical(device), as_tensor(isodrop.Key(7), device)
    expected = run(lambda *t: attention(*t, None, 0.3, key=key), inputs)

    def changing(*t):
        out = attention(*t, None, 0.3, key=key)
        key.add_(1)
        return out

    assert_close(run(changing, inputs), expected, rtol=0, atol=0)


@pytest.mark.parametrize("variant", ["plain", "non-reentrant", "compiled"])
def test_cuda_graph(gpu, variant):
    torch.compiler.reset()
    function = VARIANTS.get(variant, lambda f: f)(converted)
    inputs = [*typical(gpu), *tensors((2, 40, 40), dtype=torch.bfloat16, device=gpu)]
    key, samples = as_tensor(isodrop.Key(7), gpu), torch.tensor([5, 1], device=gpu)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        run(function, inputs, key, samples)
    with torch.cuda.graph(graph, stream=stream):
        actual = run(function, inputs, key, samples)
    for step in range(1, 3):
        key[1] = samples[0] = step
        graph.replay()
        copies = [t.detach().requires_grad_() for t in inputs]
        assert_close(actual, run(converted, copies, isodrop.Key(7, step), samples), rtol=0, atol=0)


def test_a_cuda_graph_of_backward_alone(gpu):
    """Its replays must not read memory that only the eager forward held."""

    def gradients():
        return torch.autograd.grad(out, inputs, out.detach(), retain_graph=True)

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        inputs, key = typical(gpu), isodrop.Key(7)
        out = attention(*inputs, dropout_p=0.3, key=key)
        expected = gradients()
        out = attention(*inputs, dropout_p=0.3, key=key)
        with torch.cuda.graph(graph, stream=stream):
            actual = gradients()
        # These take the blocks that were freed meanwhile.
        _held = [torch.zeros(128, dtype=torch.int32, device=gpu) for _ in range(8192)]
        graph.replay()
        assert_close(actual, expected, rtol=0, atol=0)


def test_cuda_graphs_of_the_compiler(gpu):
    torch.compiler.reset()
    function = compiled(converted, mode="reduce-overhead")
    inputs = [*typical(gpu), *tensors((2, 40, 40), dtype=torch.bfloat16, device=gpu)]
    for step in range(4):  # it warms up, records, and replays
        key, samples = isodrop.Key(7, step), torch.tensor([5, step], device=gpu)
        expected = run(converted, inputs, key, samples)
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(run(function, inputs, as_tensor(key, gpu), samples), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("query", "keys", "dtype", "scale", "fused"),
    [
        ((2, 3, 9, 128), 7, torch.bfloat16, 1.0, True),
        ((9, 8), 7, torch.float16, 0.1, True),
        ((2, 3, 9, 128), 7, torch.float32, 1.0, False),
        ((2, 3, 9, 129), 7, torch.float16, 1.0, False),
        ((2, 2, 3, 9, 32), 7, torch.float16, 1.0, False),
        ((0, 9, 32), 7, torch.float16, 1.0, False),
        ((9, 32), 0, torch.float16, 1.0, False),
        ((9, 32), 2**23, torch.float16, 1.0, False),
        ((1, 2**16, 9, 32), 7, torch.float16, 1.0, False),
        ((9, 32), 7, torch.float16, -1.0, False),
    ],
)
def test_what_the_kernels_take(monkeypatch, query, keys, dtype, scale, fused):
    monkeypatch.setattr(operators, "_runs_kernels", lambda _: True)
    shapes = query, (*query[:-2], keys, query[-1])
    q, k = (torch.empty(shape, dtype=dtype, device="meta") for shape in shapes)
    assert operators.is_fused(Problem(q, k, k, None, None, scale, 0.1)) == fused


def runs_kernels_on(patch, backend, architecture):
    """Triton really compiles for this GPU, which need not exist."""
    triton = pytest.importorskip("triton")
    target = triton.backends.compiler.GPUTarget(backend, architecture, 32)
    driver = types.SimpleNamespace(get_current_target=lambda: target)
    patch.setattr(triton.runtime.driver, "_active", driver)
    patch.setattr(torch.version, "hip", "7.1" if backend == "hip" else None)
    patch.setattr(torch.cuda, "get_device_capability", lambda _: divmod(architecture, 10))
    patch.setattr(torch.cuda, "device", contextlib.nullcontext)
    return operators._runs_kernels.__wrapped__(torch.device("cuda", 0))


@pytest.mark.parametrize(
    ("architecture", "switch", "runs"), [(80, "", True), (75, "", False), (90, "0", False)]
)
def test_which_gpus_run_the_kernels(monkeypatch, architecture, switch, runs):
    monkeypatch.setenv("ISODROP_FUSED_ATTENTION", switch)
    assert runs_kernels_on(monkeypatch, "cuda", architecture) == runs


@pytest.mark.parametrize("gpu_kind", [("hip", "gfx900"), ("cuda", 990)])
def test_a_gpu_that_triton_lacks_goes_by_blocks(monkeypatch, gpu_kind):
    with pytest.warns(UserWarning, match="goes by blocks"):
        assert not runs_kernels_on(monkeypatch, *gpu_kind)


def test_meta_tensors():
    q, k, v = tensors((2, 3, 9, 4), (2, 3, 7, 4), (2, 3, 7, 5), device="meta")
    results = with_gradients(lambda *t: attention(*t, None, 0.3, key=KEY), q, k, v)
    assert [t.shape for t in results] == [(2, 3, 9, 5), q.shape, k.shape, v.shape]


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: torch.compile(f, backend="eager")])
def test_forward_mode_raises(wrap):
    torch.compiler.reset()
    q, k, v = (t.detach() for t in typical("cpu"))
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-mode"):
        wrap(lambda q: attention(q, k, v, None, 0.3, key=KEY))(forward_ad.make_dual(q, q))


Q = torch.zeros(2, 4, 5, 8)


@pytest.mark.parametrize(
    ("inputs", "options", "error", "cause"),
    [
        ((Q, Q, Q), {"dropout_p": 1.5}, ValueError, "outside"),
        ((Q, Q.numpy(), Q), {}, TypeError, "not a tensor"),
        ((Q, Q.half(), Q), {}, TypeError, "one float type"),
        ((Q.long(),) * 3, {}, TypeError, "one float type"),
        ((Q, Q, Q.to("meta")), {}, ValueError, "different devices"),
        ((Q[0, 0, 0],) * 3, {}, ValueError, "two axes"),
        ((Q, Q[..., :4], Q), {}, ValueError, "size 4 for queries of 8"),
        ((Q, Q, Q[:, :, :3]), {}, ValueError, "3 vectors for 5 keys"),
        ((Q, Q[:, :2], Q[:, :2]), {}, ValueError, "enable_gqa=True"),
        ((Q, Q[:, :3], Q[:, :3]), {"enable_gqa": True}, ValueError, "must divide"),
        ((Q, Q, Q, torch.zeros(5, 4)), {}, ValueError, "does not broadcast"),
        ((Q, Q, Q, torch.zeros(1, 1, 1, 5, 5)), {}, ValueError, "does not broadcast"),
        ((Q, Q, Q, torch.zeros(5, 5).long()), {}, TypeError, "not bool"),
        ((Q, Q, Q), {"global_shape": (2, 4, 5, 4)}, ValueError, "global_shape"),
        ((Q, Q, Q), {"global_shape": (2, 4, 5)}, ValueError, "rank 4"),
    ],
)
def test_refusals(inputs, options, error, cause):
    with pytest.raises(error, match=cause):
        attention(*inputs, **{"dropout_p": 0.5, "key": KEY, **options})
