"""isodrop.torch with a key and a placement, however the call is run."""

import dataclasses

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import isodrop
import isodrop.torch as iso
import reference
from support import KEY, assert_bits, factors, key_tensor, layer_keys, leaf, selective

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PLACE = {"global_shape": (1, 2**40, 9), "origin": (0, 5, 2)}


@pytest.fixture(autouse=True)
def uncompiled():
    torch.compiler.reset()


def block(x, key, ids):
    return iso.dropout(x.sin(), 0.3, key=key, ids={0: ids}, **PLACE).sin()


def expected_block(x, key, ids):
    y = (x.sin() * factors(key, x.shape, 0.3, x, ids={0: ids}, **PLACE)).sin()
    return y, torch.autograd.grad(y.sum(), x)[0]


def checkpointed(function, **options):
    return lambda *inputs: checkpoint(function, *inputs, **options)


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


PLAIN = {"eager": lambda: block, "inductor": lambda: compiled(block, "inductor")}
RECOMPUTED = {
    "reentrant": lambda: checkpointed(block, use_reentrant=True, preserve_rng_state=False),
    "non-reentrant": lambda: checkpointed(block, use_reentrant=False, preserve_rng_state=False),
    "selective": lambda: checkpointed(block, use_reentrant=False, context_fn=selective),
    "compiled checkpoint": lambda: compiled(checkpointed(block, use_reentrant=False)),
    "checkpoint of compiled": lambda: checkpointed(compiled(block), use_reentrant=False),
}
WAYS = PLAIN | RECOMPUTED


def steps(count=3):
    for step in range(count):
        yield dataclasses.replace(KEY, subsequence=step), [7 + step, -2, 2**50]


@pytest.mark.parametrize("way", WAYS)
def test_key_and_ids_that_change_in_place_between_steps(device, way):
    function, x = WAYS[way](), leaf(device, 3, 4, 6)
    key, ids = torch.zeros(2, 3, dtype=torch.int64, device=device).unbind()
    state = torch.get_rng_state()
    for step, (host_key, host_ids) in enumerate(steps()):
        key.copy_(key_tensor(host_key))
        ids.copy_(torch.tensor(host_ids))
        x.grad = None
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            y = function(x, key, ids)
            y.sum().backward()
        assert_close((y, x.grad), expected_block(x, host_key, host_ids))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("changed", ["key", "ids"])
@pytest.mark.parametrize("later_forward", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_change_before_backward_never_gives_a_wrong_gradient(device, way, later_forward, changed):
    function, x = WAYS[way](), leaf(device, 3, 4, 6)
    tensors = {"key": key_tensor(KEY, device), "ids": torch.tensor([4, 0, 4], device=device)}
    y = function(x, **tensors) if way in PLAIN else function(x, *tensors.values())
    tensors[changed] += 1
    if later_forward:
        function(x, *tensors.values())
    if way in RECOMPUTED:
        with pytest.raises(RuntimeError, match=r"changed in place|modified by an inplace"):
            y.sum().backward()
    else:
        y.sum().backward()
        assert_close((y, x.grad), expected_block(x, KEY, [4, 0, 4]))


def test_a_new_key_object_compiles_twice_at_most():
    counter, x = CompileCounterWithBackend("aot_eager"), leaf("cpu", 3, 4, 6)
    function = compiled(block, counter)
    for key, ids in steps(6):
        y = function(x, key, torch.tensor(ids))
        assert_close((y, torch.autograd.grad(y.sum(), x)[0]), expected_block(x, key, ids))
    assert counter.frame_count <= 2


def test_dynamic_shapes_and_origin():
    def shard(x, start):
        return iso.dropout(x, 0.3, key=KEY, global_shape=(99, x.shape[1]), origin=(start, 0))

    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(shard, counter, dynamic=True)
    for rows, columns, start in [(3, 5, 7), (4, 9, 11), (6, 7, 20)]:
        x = leaf("cpu", rows, columns)
        assert_close(function(x, start), x * factors(KEY, (99, columns), 0.3, x)[start:][:rows])
    assert counter.frame_count == 1


@pytest.mark.parametrize("way", ["eager", "non-reentrant", "reentrant", "inductor"])
def test_cuda_graph_reads_key_and_ids_at_each_replay(gpu, way):
    function, x = WAYS[way](), leaf(gpu, 3, 4, 6)
    key, ids = key_tensor(KEY, gpu), torch.arange(3, device=gpu)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function(x, key, ids).sum().backward()
    x.grad = None
    with torch.cuda.graph(graph, stream=stream):
        y = function(x, key, ids)
        y.sum().backward()
    for host_key, host_ids in steps():
        key.copy_(key_tensor(host_key))
        ids.copy_(torch.tensor(host_ids))
        graph.replay()
        assert_close((y, x.grad), expected_block(x.detach().requires_grad_(), host_key, host_ids))


def test_reduce_overhead_reads_key_and_ids_at_each_step(gpu):
    function = torch.compile(block, fullgraph=True, mode="reduce-overhead")
    for key, ids in steps(4):
        torch.compiler.cudagraph_mark_step_begin()
        x = leaf(gpu, 3, 4, 6)
        y = function(x, key_tensor(key, gpu), torch.tensor(ids, device=gpu))
        y.sum().backward()
        assert_close((y, x.grad), expected_block(x, key, ids))


@pytest.mark.parametrize("ids", [[4, 2, 0], range(4, -1, -2), torch.tensor([4, 2, 0]).int()])
def test_forms_of_key_and_ids(device, ids):
    x = leaf(device, 3, 4, 6)
    placement = {"ids": {0: ids, 2: torch.arange(12, device=device)[::2]}, **PLACE}
    expected = factors(KEY, x.shape, 0.3, x, **placement)
    rest = isodrop.Key(KEY.seed - 1, KEY.subsequence - 2, KEY.offset - 3)
    for key in (
        {"key": KEY},
        {"key": key_tensor(KEY)},
        {"key": rest, "device_key": torch.tensor([1, 2, 3], device=device)},
    ):
        assert_bits(iso.dropout(torch.ones_like(x), 0.3, **key, **placement), expected)
        assert_bits(iso.mask(x.shape, 0.3, device=device, **key, **placement), expected != 0)
        assert_bits(iso.dropout(x * 0 + 1, 0.3, inplace=True, **key, **placement), expected)


@pytest.mark.parametrize("way", ["eager", "compiled"])
def test_rank_that_is_dealt_no_sample(way):
    def shard(x):
        return iso.dropout(x, 0.3, key=KEY, global_shape=(3, 4), ids={0: range(5, 3, 8)})

    assert (shard if way == "eager" else compiled(shard))(torch.ones(0, 4)).shape == (0, 4)


def test_compiled_function_with_a_backward_of_its_own():
    class Dropped(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return iso.dropout(x, 0.3, key=KEY)

        @staticmethod
        def backward(ctx, dy):
            return iso.dropout(dy, 0.3, key=KEY)

    x = leaf("cpu", 50)
    y, scale = compiled(lambda t: Dropped.apply(t))(x), factors(KEY, x.shape, 0.3, x)
    assert_close((y, torch.autograd.grad(y.sum(), x)[0]), (x * scale, scale))


@pytest.mark.parametrize("name", ["bias", "residual", "key"])
def test_argument_left_on_the_meta_device_raises(name):
    arguments = {"bias": torch.ones(3), "residual": torch.ones(3), "key": key_tensor(KEY)}
    arguments[name] = arguments[name].to("meta")
    with FlopCounterMode(display=False), pytest.raises(ValueError, match="meta device"):
        iso.bias_dropout_add(torch.ones(3), **arguments)


def test_equally_seeded_shards_need_no_key(device):
    x, parts = leaf(device, 6, 10), []
    for start in (0, 5):
        torch.manual_seed(7)
        part = x[:, start : start + 5]
        parts.append(iso.dropout(part, 0.3, global_shape=x.shape, origin=(0, start)))
    assert_close(torch.cat(parts, 1), x * factors(layer_keys(7, 1)[0], x.shape, 0.3, x))


def test_shared_axes_give_drop_path(device):
    kept = iso.mask((40, 3, 2), 0.3, key=KEY, device=device, shared_axes=(1, -1))
    assert_bits(kept[:, 2, 1], reference.keep(KEY, (40,), 0.3))
    assert (kept == kept[:, :1, :1]).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"key": 7}, TypeError, "key: "),
        ({"key": isodrop.Generator(1)}, TypeError, "take"),
        ({"key": isodrop.Generator(1).take(5)}, ValueError, "count is 5"),
        ({"key": torch.zeros(3)}, ValueError, "3 int64"),
        ({"key": torch.zeros(2, dtype=torch.int64)}, ValueError, "3 int64"),
        ({"key": None, "device_key": key_tensor(KEY)}, TypeError, "device_key: "),
        ({"origin": (0, 1)}, ValueError, "global_shape"),
        ({"ids": {0: [0, 1]}}, ValueError, "global_shape"),
        ({"ids": {0: [0]}, "global_shape": (4, 3)}, ValueError, "length 2"),
        ({"ids": {0: [0.0, 1.0]}, "global_shape": (4, 3)}, TypeError, "int64"),
        ({"ids": {2: [0, 1]}, "global_shape": (4, 3)}, ValueError, "no axis 2"),
        ({"origin": (3, 0), "global_shape": (4, 3)}, ValueError, "leaves"),
        ({"shared_axis": 0}, TypeError, "shared_axis"),
    ],
)
def test_refusals_write_nothing(arguments, error, message):
    x = torch.ones(2, 3)
    with pytest.raises(error, match=message):
        iso.dropout(x, 0.3, inplace=True, **{"key": KEY, **arguments})
    assert (x == 1).all()


@pytest.mark.parametrize("ids", [[], range(0), torch.tensor([])])
def test_a_rank_with_no_rows(ids):
    x = torch.ones(0, 4)
    y = iso.dropout(x, 0.3, key=KEY, global_shape=(9, 4), origin=(-1, 0), ids={0: ids})
    assert y.shape == x.shape
