"""parallel_cases.py FOLDER [CASE]...: compares models on four processes with one process.

The processes talk by gloo over loopback. Each leaves FOLDER/CASE.RANK, which is empty or holds the
failure or the reason for a skip. They are forked once for all cases, since importing takes longer
than the cases do.
"""

import datetime
import functools
import os
import sys
import traceback
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import transformers
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleInput,
    PrepareModuleOutput,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DistributedSampler

import context_cases
import isodrop.torch as iso
import model_reference
import model_zoo as zoo
import parallel_noise
from support import mesh

PROCESSES = 4


def on_meta(name):
    with torch.device("meta"):
        return iso.convert(zoo.MODELS[name].build(), seed=5).train()


def materialize(model):
    model.to_empty(device="cpu")
    getattr(model, "tie_weights", lambda: None)()
    return zoo.initialize(model)


def compare(name, model, samples=range(zoo.BATCH), replicas=1):
    """Weights and masks bit for bit, and gradients to rounding. Replicas average theirs."""
    inner, alone = getattr(model, "module", model), zoo.build(name)
    zoo.assert_same_weights(inner, alone)
    masks, expected_masks = zoo.record_masks(inner), zoo.record_masks(alone)
    zoo.backward(name, alone)
    zoo.backward(name, model, samples)
    gradients = {key: value * replicas for key, value in zoo.gradients(inner).items()}
    zoo.assert_same_gradients(gradients, zoo.gradients(alone))
    assert masks.keys() == expected_masks.keys()
    for module, calls in expected_masks.items():
        for actual, expected in zip(masks[module], calls, strict=False):
            expected = expected[list(samples)]
            for axis, length in enumerate(actual.shape):  # a plain shard
                if parts := expected.shape[axis] // length - 1:
                    expected = expected.chunk(parts + 1, axis)[dist.get_rank() % (parts + 1)]
            assert torch.equal(actual, expected), module


def ddp(name, size):
    group, _ = dist.new_subgroups(size)
    samples = list(DistributedSampler(range(zoo.BATCH), size, dist.get_rank(group)))
    model = nn.parallel.DistributedDataParallel(zoo.build(name), process_group=group)
    compare(name, model, samples, size)


def ddp_uneven():
    """Three processes, of which one takes two micro-batches."""
    group = dist.new_group([0, 1, 2])
    if dist.get_rank() == 3:
        return
    model = nn.parallel.DistributedDataParallel(zoo.build("t5"), process_group=group)
    if dist.get_rank() == 1:
        with model.no_sync():
            zoo.backward("t5", model, [3], padding=2)
    zoo.backward("t5", model, [dist.get_rank()])
    gradients = {name: 3 * value for name, value in zoo.gradients(model.module).items()}
    zoo.assert_same_gradients(gradients, zoo.expected_gradients("t5"))


def ddp_compiled():
    """The compiler cuts the graph where DDP's buckets end."""

    def build():
        layers = [layer for _ in range(3) for layer in (nn.Linear(512, 512), nn.Dropout())]
        model = iso.convert(nn.Sequential(*layers), seed=0)
        with iso.initializing(model):
            for layer in layers[::2]:
                layer.reset_parameters()
        return model

    x, rank, alone, inner = torch.ones(4, 512), dist.get_rank(), build(), build()
    iso.set_batch(alone, 0, range(4))
    alone(x).mean().backward()
    model = nn.parallel.DistributedDataParallel(inner, bucket_cap_mb=1)
    model = torch.compile(model, backend="aot_eager")
    iso.set_batch(model, 0, [rank])
    model(x[:1]).mean().backward()
    zoo.assert_same_gradients(zoo.gradients(inner), zoo.gradients(alone))


def shard_layers(model, over):
    for layers in [module for module in model.modules() if hasattr(module, "__getitem__")]:
        for layer in layers:
            if type(layer).__name__.endswith(("Block", "BertLayer")):
                fully_shard(layer, mesh=over)
    fully_shard(model, mesh=over)


def fsdp(name, checkpoints=False, converts_last=False):
    model = iso.revert(on_meta(name)) if converts_last else on_meta(name)
    if checkpoints:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    shard_layers(model, mesh(4))
    if converts_last:
        iso.convert(model, seed=5)
    compare(name, materialize(model), [3 - dist.get_rank()], 4)


def bert_plan(**rows):
    plan = {f"attention.self.{part}": ColwiseParallel() for part in ("query", "key", "value")}
    plan["intermediate.dense"] = ColwiseParallel(input_layouts=rows.get("output_layouts"))
    return plan | dict.fromkeys(["attention.output.dense", "output.dense"], RowwiseParallel(**rows))


def tensor_parallel_bert(reentrant=None):
    """With PyTorch's defaults, attention gets plain tensors with some of the heads."""
    model = on_meta("bert")
    if reentrant is not None:
        model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    for layer in model.encoder.layer:
        parallelize_module(layer, mesh(4), bert_plan())
    compare("bert", materialize(model))


def tensor_parallel_llama(attention):
    model = zoo.build("llama", attention=attention)
    plan = {f"{part}_proj": ColwiseParallel() for part in "qkv"} | {"o_proj": RowwiseParallel()}
    for layer in model.layers:
        parallelize_module(layer.self_attn, mesh(2, 2)["tensor"], plan)
    zoo.backward("llama", model)
    zoo.assert_same_gradients(zoo.gradients(model), zoo.expected_gradients("llama"))


def tensor_parallel_by_transformers(reentrant):
    """Without gradients, as in audit and a reentrant checkpoint, it computes on local weights."""
    pytest.importorskip("accelerate")
    folder = Path(sys.argv[1]) / "llama"
    alone = zoo.build("llama", num_key_value_heads=PROCESSES)
    alone.save_pretrained(folder)
    dist.barrier()
    split = transformers.distributed.DistributedConfig(tp_size=PROCESSES)
    model = transformers.AutoModel.from_pretrained(folder, distributed_config=split)
    iso.convert(model, seed=5).train()
    if reentrant:
        model.gradient_checkpointing_enable({"use_reentrant": True})
    assert isinstance(model.layers[0].self_attn.q_proj.weight, DTensor)
    assert iso.audit(model, **zoo.inputs("llama", range(2))[1]) == []
    zoo.backward("llama", model)
    zoo.backward("llama", alone)
    zoo.assert_same_gradients(zoo.gradients(model), zoo.gradients(alone))


def tensor_parallel_and_fsdp(local):
    """The MLP draws for its sharded features, and the parameters are strided shards."""
    model = on_meta("vit")
    plan = {"fc1": ColwiseParallel(use_local_output=local), "fc2": RowwiseParallel()}
    for block in model.blocks:
        parallelize_module(block.mlp, mesh(2, 2)["tensor"], plan)
    shard_layers(model, mesh(2, 2)["data"])
    compare("vit", materialize(model), range(dist.get_rank() // 2, zoo.BATCH, 2), 2)


def sequence_parallel(local):
    model, over = zoo.build("bert"), mesh(2, 2)["tensor"]
    spread = PrepareModuleInput(
        input_kwarg_layouts={},
        input_layouts=(Replicate(), None, None),
        desired_input_layouts=(Shard(1), None, None),
        use_local_output=True,
    )
    gather = PrepareModuleOutput(output_layouts=Shard(1), desired_output_layouts=Replicate())
    plan = bert_plan(output_layouts=Shard(1))
    plan["attention.self"] = PrepareModuleInput(
        input_layouts=Shard(1), desired_input_layouts=Replicate(), use_local_output=True
    )
    for part in ["LayerNorm"] if local else ["LayerNorm", "dropout"]:
        for parent in ("attention.output", "output"):
            plan[f"{parent}.{part}"] = SequenceParallel(use_local_output=True)
    for layer in model.encoder.layer:
        parallelize_module(layer, over, plan)
    parallelize_module(model.encoder.layer[0], over, spread)
    parallelize_module(model.encoder.layer[-1], over, gather)
    compare("bert", model)


class Attention(nn.Module):
    def __init__(self, between=lambda x: x):
        super().__init__()
        self.up, self.down, self.between = nn.Linear(8, 16), nn.Linear(16, 8), between

    def forward(self, x):
        heads = self.between(self.up(x)).unflatten(-1, (-1, 2)).transpose(1, 2)
        heads = nn.functional.scaled_dot_product_attention(heads, heads, heads, dropout_p=0.3)
        return self.down(heads.transpose(1, 2).flatten(2))


def small_attention(local=None, **options):
    model = iso.convert(Attention(**options), seed=0)
    with iso.initializing(model):
        model.up.reset_parameters()
        model.down.reset_parameters()
    if local is not None:
        plan = {"up": ColwiseParallel(use_local_output=local), "down": RowwiseParallel()}
        parallelize_module(model, mesh(4), plan)
    iso.set_batch(model, 0, [1, 0])
    return model


def attention_over_dtensors(compiled):
    x, model = torch.arange(48.0).sin().view(2, 3, 8), small_attention(local=False)
    model = torch.compile(model, backend="aot_eager", fullgraph=True) if compiled else model
    assert_close(model(x), small_attention()(x))


def shard_as_another_object():
    """As FSDP and backward hooks hand on a module's inputs."""

    class Alias(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: x)

    x = torch.arange(48.0).sin().view(2, 3, 8)
    assert_close(small_attention(local=True, between=Alias.apply)(x), small_attention()(x))


def shard_written_into_a_new_tensor():
    def assigned(x):
        y = torch.zeros(x.shape)
        y[:] = x
        return y

    def copied_by_rows(x):
        y = torch.zeros(x.shape)
        for row in range(len(x)):
            y[row].copy_(x[row])
        return y

    x = torch.arange(48.0).sin().view(2, 3, 8)
    for between in (assigned, copied_by_rows):
        assert_close(small_attention(local=True, between=between)(x), small_attention()(x))


def container_called_alone():
    """As a stage of a pipeline calls its blocks, with no converted forward around them."""
    block = nn.Sequential(nn.Linear(8, 16), nn.Sigmoid(), nn.Dropout(), nn.Linear(16, 8))
    model = iso.convert(nn.ModuleList([block]))
    parallelize_module(block, mesh(4), {"0": ColwiseParallel(), "3": RowwiseParallel()})
    masks = zoo.record_masks(model)
    iso.set_batch(model, 0, [1, 0])
    block(torch.ones(2, 3, 8))
    kept = model_reference.keep("0.2", [1, 0], (3, 16), 0.5)
    assert torch.equal(masks["0.2"][0], ~kept.chunk(PROCESSES, -1)[dist.get_rank()])


def layer_added_to_a_container():
    model = iso.convert(nn.Sequential(nn.Linear(8, 16), nn.Sigmoid()))
    parallelize_module(model.append(nn.Dropout()), mesh(4), {"0": ColwiseParallel()})
    iso.set_batch(model, 0, [1, 0])
    kept = model_reference.keep("2", [1, 0], (3, 16), 0.5)
    assert torch.equal(model(torch.ones(2, 3, 8)) != 0, kept.chunk(PROCESSES, -1)[dist.get_rank()])


def refusals():
    x = torch.ones(2, 3, 8)
    lost = small_attention(local=True, between=lambda x: nn.functional.dropout(x[..., :2]))
    with pytest.raises(RuntimeError, match=r"cannot tell its place.*use_local_output=False"):
        lost(x)
    with pytest.raises(RuntimeError, match=r"compiled code cannot tell.*use_local_output=False"):
        torch.compile(small_attention(local=True), backend="eager")(x)


class Stage(nn.Module):
    """A part of a converted ViT. The schedule cuts samples into micro-batches with the inputs."""

    def __init__(self, model, number):
        super().__init__()
        self.model, self.number = model, number

    def forward(self, x, samples):
        iso.set_batch(self.model, 3, samples)
        if self.number == 0:
            return self.model._pos_embed(self.model.patch_embed(x))
        x = checkpoint(self.model.blocks[self.number - 1], x, use_reentrant=False)
        return self.model.forward_head(self.model.norm(x)) if self.number == 3 else x


def pipeline():
    rank, model = dist.get_rank(), zoo.build("vit")
    stage = PipelineStage(Stage(model, rank), rank, PROCESSES, torch.device("cpu"))
    schedule = Schedule1F1B(stage, 4, lambda y, _: zoo.loss_of("vit", y), scale_grads=False)
    images = zoo.inputs("vit", range(zoo.BATCH))[0] if rank == 0 else []
    schedule.step(*images, samples=torch.arange(zoo.BATCH), target=torch.zeros(zoo.BATCH))
    gradients, expected = zoo.gradients(model), zoo.expected_gradients("vit")
    zoo.assert_same_gradients(gradients, {name: expected[name] for name in gradients})
    assert len(gradients) >= 4


def placements():
    """Uneven, empty, replicated and partial shards, filled and dropped from."""

    def filled(weight):
        model = nn.ParameterDict({"weight": weight})
        with iso.initializing(model, seed=1):
            nn.init.trunc_normal_(weight)
            first = zoo.whole(weight.detach()).clone()
            weight.data.uniform_()
        return first, zoo.whole(weight.detach())

    x, over = torch.ones(3, 5, 2), mesh(2, 2)
    expected = filled(nn.Parameter(x.clone()))
    tensors = [DTensor.from_local(x / 2, over, [Partial(), Replicate()])]
    for layout in [(Shard(0), Shard(0)), (Shard(1), Shard(2)), (Replicate(), Shard(1))]:
        tensors.append(distribute_tensor(x, over, layout))
    for tensor in tensors:
        assert_close(filled(nn.Parameter(tensor.clone())), expected, rtol=0, atol=0)
        model = iso.convert(nn.Dropout(0.5))
        iso.set_batch(model, 0, [9, 2, 4])
        kept = model_reference.keep("", [9, 2, 4], (5, 2), 0.5)
        assert torch.equal(model(tensor).full_tensor(), 2.0 * kept)


def local_fills():
    weight = nn.Parameter(distribute_tensor(torch.zeros(8, 4), mesh(4), [Shard(0)]))
    plain = nn.Parameter(torch.zeros(8, 4))
    with torch.no_grad(), iso.initializing(nn.ParameterDict({"weight": plain}), seed=1):
        plain.normal_()
    with torch.no_grad(), iso.initializing(nn.ParameterDict({"weight": weight}), seed=1):
        weight.to_local().normal_()
        with pytest.raises(RuntimeError, match="part of a local shard"):
            weight.to_local()[0].normal_()
    assert torch.equal(weight.full_tensor(), plain)


def fills_of_slices():
    def filled(values):
        weight = nn.Parameter(values)
        with torch.no_grad(), iso.initializing(nn.ParameterDict({"weight": weight}), seed=1):
            top, bottom = weight[:3], weight[3:]
            top.normal_()
            nn.init.trunc_normal_(bottom)
            weight.chunk(2)[1].mul_(2)
            weight[:, :2].uniform_()
            weight[4] = 7 if torch.__version__ >= "2.16" else weight[5]  # 2.11 takes no number
            weight.data[1].zero_()
        return zoo.whole(weight.detach())

    expected = filled(torch.ones(6, 4))
    for layout in [(Shard(0), Shard(0)), (Shard(1), Shard(0)), (Replicate(), Shard(1))]:
        assert torch.equal(
            filled(distribute_tensor(torch.ones(6, 4), mesh(2, 2), layout)), expected
        )


def every_fill():
    """Also those that PyTorch cannot run on a DTensor."""
    fills = [
        (nn.init.eye_, (9, 5)),
        (functools.partial(nn.init.sparse_, sparsity=0.4), (9, 5)),
        (nn.init.orthogonal_, (9, 5)),
        (nn.init.orthogonal_, (5, 3, 3)),
        (nn.init.dirac_, (6, 3, 3)),
        (nn.init.kaiming_uniform_, (9, 5)),
        (lambda weight: weight.copy_(torch.arange(5.0)), (9, 5)),
    ]

    def filled(fill, values):
        weight = nn.Parameter(values)
        with torch.no_grad(), iso.initializing(nn.ParameterDict({"weight": weight}), seed=1):
            fill(weight)
        return zoo.whole(weight.detach())

    for fill, shape in fills:
        expected = filled(fill, torch.ones(shape))
        for layout in [(Shard(0), Shard(0)), (Shard(1), Shard(0)), (Replicate(), Shard(1))]:
            values = distribute_tensor(torch.ones(shape), mesh(2, 2), layout)
            assert torch.equal(filled(fill, values), expected), (fill, layout)


def flat_shards(use_orig_params):
    def build():
        return iso.convert(nn.Sequential(nn.Linear(6, 5), nn.Linear(5, 3)), seed=1)

    def fill(model):
        with iso.initializing(model):
            for parameter in model.parameters():
                nn.init.normal_(parameter)

    alone, cpu = build(), torch.device("cpu")
    fill(alone)
    model = FullyShardedDataParallel(build(), device_id=cpu, use_orig_params=use_orig_params)
    for part in (model, model.module):
        with pytest.raises(RuntimeError, match="FSDP1 has made a flat shard"):
            fill(part)
    with FullyShardedDataParallel.summon_full_params(model):
        fill(model)
    with FullyShardedDataParallel.summon_full_params(model):
        zoo.assert_same_weights(model.module, alone)


def unfilled_shards():
    model = on_meta("bert")
    shard_layers(model, mesh(4))
    model.to_empty(device="cpu")
    with iso.initializing(model):
        model.encoder.apply(model._init_weights)
    with pytest.raises(RuntimeError, match=r"nothing has filled all of .*embeddings\."):
        iso.set_batch(model, 0, [0])


case = functools.partial
CASES = {
    "ddp-gpt2": case(ddp, "gpt2", 2),
    "ddp-vit": case(ddp, "vit", 4),
    "ddp-t5-uneven": ddp_uneven,
    "ddp-compiled": ddp_compiled,
    "fsdp-bert-converted-last": case(fsdp, "bert", converts_last=True),
    "fsdp-gpt2": case(fsdp, "gpt2"),
    "fsdp-t5-checkpoints": case(fsdp, "t5", True),
    "fsdp-vit": case(fsdp, "vit"),
    "tensor-bert": tensor_parallel_bert,
    "tensor-bert-reentrant": case(tensor_parallel_bert, True),
    "tensor-llama": case(tensor_parallel_llama, "sdpa"),
    "tensor-llama-written-out": case(tensor_parallel_llama, "eager"),
    "tensor-llama-by-transformers": case(tensor_parallel_by_transformers, False),
    "tensor-llama-by-transformers-reentrant": case(tensor_parallel_by_transformers, True),
    "tensor-alias": shard_as_another_object,
    "tensor-written": shard_written_into_a_new_tensor,
    "tensor-container-alone": container_called_alone,
    "tensor-added-layer": layer_added_to_a_container,
    "tensor-fsdp-vit": case(tensor_parallel_and_fsdp, True),
    "tensor-fsdp-vit-dtensors": case(tensor_parallel_and_fsdp, False),
    "tensor-attention-dtensors": case(attention_over_dtensors, False),
    "sequence-bert": case(sequence_parallel, True),
    "sequence-bert-dtensors": case(sequence_parallel, False),
    "pipeline-vit": pipeline,
    "placements": placements,
    "local-fills": local_fills,
    "fills-of-slices": fills_of_slices,
    "every-fill": every_fill,
    "flat-shards": case(flat_shards, False),
    "flat-shards-of-original-parameters": case(flat_shards, True),
    "unfilled-shards": unfilled_shards,
    **parallel_noise.CASES,
    **context_cases.CASES,
    # Last, since compiling under tensor parallelism makes isodrop distrust plain tensors.
    "tensor-attention-compiled": case(attention_over_dtensors, True),
    "tensor-refusals": refusals,
}


def work(rank, folder, names):
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(PROCESSES))
    store, patience = (folder / "store").as_uri(), datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", store, patience, world_size=PROCESSES, rank=rank)
    for name in names:
        failure = ""
        try:
            CASES[name]()
        except pytest.skip.Exception as reason:
            failure = f"skipped: {reason}\n"
        except (Exception, pytest.fail.Exception):
            failure = traceback.format_exc()
        (folder / f"{name}.{rank}").write_text(failure)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # Transformers imports a model's code when it is first used.
    for entry in ("gpt2", "bert", "t5", "vit", "llama"):
        on_meta(entry)
    arguments = Path(sys.argv[1]).absolute(), sys.argv[2:] or list(CASES)
    torch.multiprocessing.start_processes(work, arguments, PROCESSES, start_method="fork")
