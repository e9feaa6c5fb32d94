"""Step 1 for a converted model: the Draw of a module, from its name, the step and the samples.

Compiled code takes the key and the ids through an operator, so that it holds no step, name, count
or batch size.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._compat import arrays, compiling, eager, transforms
from ..._compat.distributed import context_parallel
from ..._libraries.pytorch import is_capturing, is_recorded, stream_of_device
from .. import _context_parallel, _replay
from .._draw import Draw, thread
from . import caching, formula, sequences, twins
from .local_shards import REMEDY, Cut
from .state import Batch, Running, Site, site_with

MAX_RANK = 1 + len(formula.LENGTHS)


def draw(
    scope: Running,
    shape: tuple[int, ...],
    device: torch.device,
    p: float,
    has_batch: bool,
    shared_from: int,
    cut: Cut | None = None,
    has_sequence: bool = False,
) -> Draw:
    """The module's next draw, for a tensor with its rows first.

    The axes from shared_from on are shared. Without a batch there is one row, which counts as
    sample 0. With has_sequence, context parallelism has left only some positions of the sequence
    in the tensor, if it is switched on.
    """
    site, kind = scope.site, None
    is_whole = not (is_dynamo_compiling() or cut or (has_sequence and context_parallel()))
    if is_whole and eager.is_ordinary() and (batch := site.run.batch):
        stream = stream_of_device(device)
        if stream == 0 or not is_capturing():  # the default stream is never captured
            # Modules that drop from tensors of one kind differ only in their seeds.
            kind = shape, device, stream, has_batch, shared_from
            if ready := batch.ready.get(kind):
                return Draw(ready[0], (_next_seed(site, batch, False), batch.step, *ready[1]))

    whole, origin = list(shape), [0] * len(shape)
    if cut is not None:
        if cut.axis == 0:
            raise RuntimeError(f"{site} drops from a plain shard of the batch. {REMEDY}")
        whole[cut.axis], origin[cut.axis] = cut.whole, cut.start
    is_split = has_sequence and _context_parallel.is_on()
    part = sequences.find(site, whole, device) if is_split else None
    if part is not None:
        whole[part.axis] *= part.ranks
        start, origin[part.axis] = origin[part.axis], 0
    fixed, period = formula.virtual_lengths(site, whole[1:shared_from])
    shared_axes = (1 << len(shape)) - (1 << shared_from)
    id_axes = 1 | 1 << (0 if part is None else part.axis)
    tail = shared_axes, id_axes, 1, *fixed, *whole[shared_from:], *origin
    period = period if has_batch else 0
    if torch.compiler.is_compiling():
        state = _take(compiling.in_order(), site.handle, device, whole[0], period, p)
        drawn = Draw(state, (0, 0, 0, 0, *tail))
    else:
        drawn = _draw_now(scope, device, whole[0], period, p, tail)
    if kind and batch:
        batch.ready[kind] = drawn.state, drawn.numbers[2:]
    if part is None or drawn.state is None:
        return drawn
    key, ids = drawn.state.split([drawn.state.shape[0] - whole[0], whole[0]])
    if part.axis:
        ids = torch.cat([ids, part.positions.narrow(0, start, shape[part.axis])])
    else:  # the sequence is folded into the rows
        ids = ids.view(-1, part.ranks * len(part.positions))[:, part.positions].flatten()
    return Draw(torch.cat([key, ids]), drawn.numbers)


# ---- The key, and an id for each row: sample * period + the row within the sample


class _Ticket(NamedTuple):
    """What the log keeps of a draw. It serves eager and compiled code alike."""

    seed: int
    batch: Batch
    rows: int
    period: int
    fold: int
    captured: Tensor | None
    """In a CUDA graph, the key and the ids. Each replay computes them anew."""


@eager.never_a_frame
def _draw_now(
    scope: Running, device: torch.device, rows: int, period: int, p: float, tail: tuple[int, ...]
) -> Draw:
    site = scope.site
    if eager.in_transform() and transforms.in_vmap():
        raise RuntimeError(
            f"{site} runs under vmap, whose members would share one mask. Give the model "
            "the whole batch, or call isodrop.torch.dropout with a key and each member's ids"
        )
    if arrays.in_jit_trace() or is_recorded():
        tracer = "torch.jit.trace" if arrays.in_jit_trace() else "make_fx"
        raise RuntimeError(
            f"{tracer} would repeat one mask of {site}: use torch.compile or model.eval()"
        )
    _replay.note_enclosing(scope)
    seed, batch, _, _, fold, captured = _logged(site, device, rows, period, p)
    if captured is not None:
        return Draw(captured, (0, 0, 0, 0, *tail))
    with eager.unobserved():
        ids = _unfold(batch.packed(device, period)[0, 3:], fold)
    return Draw(ids, (seed, batch.step, 0, 0, *tail))


def _logged(site: Site, device: torch.device, rows: int, period: int, p: float) -> _Ticket:
    issue = functools.partial(_issue, site, device, rows, period)
    ticket = _replay.chosen(site, p, issue, site.refuse_backward)
    if ticket.rows != rows or ticket.period != period:
        raise RuntimeError(
            f"in a checkpoint, {site} drops from another kind of tensor than in its forward pass, "
            "so its gradient would be wrong. If that is a parameter, read it within the checkpoint "
            "instead of passing it as an argument"
        )
    return ticket


def _issue(site: Site, device: torch.device, rows: int, period: int) -> _Ticket:
    batch, stream = site.run.batch, stream_of_device(device)
    if batch is None:
        raise RuntimeError(
            f"{site} needs to know the step and the samples in order to train. Call "
            "isodrop.torch.set_batch(model, step, samples) before each micro-batch, or model.eval()"
        )
    fold = 1 if rows == batch.size or not period else _fold(site, batch, rows, period)
    is_captured = stream != 0 and is_capturing()
    seed = _next_seed(site, batch, is_captured)
    if not is_captured or stream is None:  # a graph holds no work of the CPU
        return _Ticket(seed, batch, rows, period, fold, None)
    base = batch.graph_inputs.get((device, batch.size, period))
    if base is None:
        raise RuntimeError("run the model once on a batch of this size before a graph captures it")
    with eager.unobserved():
        return _Ticket(seed, batch, rows, period, fold, _pack(base, seed, fold))


@eager.never_a_frame
def _next_seed(site: Site, batch: Batch, is_captured: bool) -> int:
    """Counts a draw."""
    if site.is_enclosed:
        raise RuntimeError(
            f"{site} was added after convert, and so draws in the name of the module around it, "
            "but was called without that one. Convert the model again"
        )
    if batch.repeated:
        caching.check_draw(site, batch)
    if not site.run.has_seed:
        twins.note_draw(site.run, site.first_seed)
    # A replay stands for the first calls after set_batch, however many warm-ups came before.
    if batch.captured_draws and not is_captured:
        batch.captured_draws.clear()
    draws, name = batch.captured_draws if is_captured else batch.draws, site.name
    count = draws.get(name) or batch.earlier_draws.get(name, 0)
    draws[name] = count + 1
    return (site.first_seed + count + 2**63) % 2**64 - 2**63  # as int64


def _fold(site: Site, batch: Batch, rows: int, period: int) -> int:
    """How many rows belong to each sample."""
    if not batch.size or rows % batch.size:
        raise ValueError(
            f"set_batch named {batch.size} samples, but {site} drops from a tensor with {rows} on "
            "its batch axis. Call set_batch before each micro-batch, with one number for each of "
            "its rows. If that tensor has the batch on another axis, or has none, tell convert: "
            f"batch_axis={{'{site.name}': 1}} or batch_axis={{'{site.name}': None}}. Tokens "
            "that are packed or routed need isodrop.torch.dropout with a key and their ids"
        )
    if rows // batch.size > period:
        raise ValueError(
            f"{site} drops from a tensor with {rows // batch.size} rows for each sample, and at "
            f"most {period} of that shape fit: reshape it so that the batch has its own axis"
        )
    return rows // batch.size


def _pack(base: Tensor, seed: int, fold: int) -> Tensor:
    """A tensor of its own with the key, then the ids."""
    packed = torch.add(*base.unbind(), alpha=seed)
    return packed if fold == 1 else torch.cat([packed[:3], _unfold(packed[3:], fold)])


def _unfold(ids: Tensor, fold: int) -> Tensor:
    """The id of each row of a tensor that has fold rows for every sample."""
    return ids if fold == 1 else (ids[:, None] + torch.arange(fold, device=ids.device)).flatten()


@torch.library.custom_op("isodrop::take", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _take(
    after: Tensor, handle: Tensor, device: torch.device, rows: int, period: int, p: float
) -> Tensor:
    site, scope = site_with(handle), thread.scope
    if scope is not None and not scope.has_key:
        scope.site.run.needs_mode = True  # this code may have been compiled for another model
        if scope.site is site:
            _replay.note_enclosing(scope)
    seed, batch, _, _, fold, captured = _logged(site, device, rows, period, p)
    if captured is not None:
        return captured.clone()  # compiled code reuses a result's memory
    return _pack(batch.packed(device, period), seed, fold)


@_take.register_fake
def _(after: Tensor, handle: Tensor, device: torch.device, rows: int, *_: object) -> Tensor:
    return torch.empty(3 + rows, dtype=torch.int64, device=device)


if compiling:
    compiling.run_once_in_order(_take)
