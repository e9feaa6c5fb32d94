"""Step 1 for a converted model or a scope: make a Draw from a name, the step and the samples.

The key's seed comes from the Site's name and from how often it has drawn since set_batch. Its
subsequence is the step. The samples become the ids of the tensor's rows.

Compiled code gets the key and the ids from an operator each time that it runs. So it holds no step,
name, count or batch size as a constant, and need not be recompiled when those change.
"""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..._compat import arrays, callers, compiling, converting, eager, transforms
from ..._compat.distributed import context_parallel
from ..._libraries.pytorch import is_capturing, is_recorded, stream_of_device
from .. import _context_parallel, _replay
from .._draw import Draw, thread
from . import caching, formula, functions, sequences, twins
from .local_shards import REMEDY, Cut
from .state import MASKS, Batch, Picked, Running, Site, site_with

MAX_RANK = 1 + len(formula.LENGTHS)

# After a line of code has first drawn in a scope, the scope's next entries follow the samples until
# that line draws again, but at most this many entries do. It may take several: an optimizer's noise
# is drawn once in a step, and the scope is entered for each micro-batch.
_ENTRIES_TO_WAIT = 64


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
    """The module's next Draw, for a tensor of this shape whose batch axis, if any, is axis 0.

    All elements along the axes from shared_from on get one number, as in channel dropout. cut says
    where tensor parallelism has cut the tensor from a larger one. has_sequence says that the tensor
    holds only this rank's positions of the sequence whenever context parallelism is on.

    Without has_batch, a mask's tensor must have one row, which counts as sample 0. Noise then needs
    no axis of rows, and its elements are numbered in row-major order.
    """
    site, kind = scope.site, None
    is_whole = not (is_dynamo_compiling() or cut or (has_sequence and context_parallel()))
    if is_whole and eager.is_ordinary() and not site.run.picked:
        stream = stream_of_device(device)
        if stream == 0 or not is_capturing():  # the default stream is never captured
            # The Draws of all calls of one kind differ only in their seeds, whichever module makes
            # them. So the rest is cached.
            kind = shape, device, stream, has_batch, shared_from, scope.counter, site.is_stacked
            if found := again(scope, kind):
                return found[0]

    whole, origin = list(shape), [0] * len(shape)
    if cut is not None:
        whole[cut.axis], origin[cut.axis] = cut.whole, cut.start
    shared_axes = (1 << len(shape)) - (1 << shared_from)
    if scope.counter != MASKS and not has_batch:
        state, head = take(scope, device, 1, 0, p)
        key = state[:3] if state.shape[0] > 1 else None
        drawn = Draw(key, (*head, shared_axes, *((0, *whole, *origin) if cut else ())))
    elif cut is not None and cut.axis == 0:
        raise RuntimeError(f"{site} draws for a plain shard of the batch. {REMEDY}")
    else:
        is_split = has_sequence and _context_parallel.is_on()
        part = sequences.find(site, whole, device) if is_split else None
        if part is not None:
            whole[part.axis] *= part.ranks
            start, origin[part.axis] = origin[part.axis], 0
        fixed, period = formula.virtual_lengths(site, whole[1:shared_from])
        picked = site.run.picked if has_batch else None
        rows = picked.total if picked else whole[0]
        state, head = take(scope, device, rows, period if has_batch else 0, p)
        if picked or part:
            key, ids = state.split([state.shape[0] - rows, rows])
            ids = pick(site, picked, ids, whole[0])
            if part is not None and part.axis:
                ids = torch.cat([ids, part.positions.narrow(0, start, shape[part.axis])])
            elif part is not None:  # the sequence is folded into the rows
                ids = ids.view(-1, part.ranks * len(part.positions))[:, part.positions].flatten()
            state = torch.cat([key, ids])
        id_axes = 1 | 1 << (0 if part is None else part.axis)
        tail = shared_axes, id_axes, 1, *fixed, *whole[shared_from:], *origin
        drawn = Draw(state, (*head, *tail))
    # Under `leave`, noise may have come from _left_to_pytorch, whose Draw must not be reused.
    if kind and not (site.leaves and scope.counter != MASKS):
        keep(scope, kind, drawn)
    return drawn


@eager.never_a_frame
def keep(scope: Running, kind: Hashable, drawn: Draw, shortcut: object = None) -> None:
    """Caches all of a Draw but its seed and step, until a batch has other samples."""
    if batch := scope.site.run.batch:
        batch.ready[kind] = drawn.state, tuple(drawn.numbers[2:]), shortcut


@eager.never_a_frame
def again(scope: Running, kind: Hashable) -> tuple[Draw, Any] | None:
    """The module's next Draw and attention's shortcut, if keep has cached this kind of call."""
    batch = scope.site.run.batch
    if batch is None or (ready := batch.ready.get(kind)) is None:
        return None
    seed = _next_seed(scope.site, batch, scope.counter, False)
    # tuple.__new__ is quicker than Draw's own constructor, which is written in Python.
    return tuple.__new__(Draw, (ready[0], (seed, batch.step, *ready[1]))), ready[2]


def pick(site: Site, picked: Picked | None, ids: Tensor, rows: int) -> Tensor:
    """Within picked, selects the ids of the tensor's rows from those of all rows of the batch."""
    if picked is None:
        return ids
    if picked.rows.shape[0] != rows:
        raise ValueError(
            f"picked named {picked.rows.shape[0]} rows, but {site} draws for a tensor with {rows}"
        )
    return ids[picked.rows.to(ids.device)]


# ---- The key, and an id for each row: sample * period + the row within the sample

# (Draw.state, the first four of Draw.numbers). In eager mode the state holds only the ids, and the
# numbers are the key. In compiled code or a CUDA graph the state begins with the key, and the
# numbers are 0.
_Taken: TypeAlias = tuple[Tensor, tuple[int, ...]]


class _Ticket(NamedTuple):
    """What a checkpoint's log keeps of a draw, for eager and compiled code alike."""

    seed: int
    batch: Batch
    rows: int
    period: int
    fold: int
    captured: Tensor | None
    """In a CUDA graph, the key and the ids. Each replay computes them anew."""


def take(scope: Running, device: torch.device, rows: int, period: int, p: float) -> _Taken:
    """Counts one draw of the module, and returns its key and an id for each of the rows.

    period is that of formula.virtual_lengths, or 0 for no batch axis, or TOKENS.
    """
    if not torch.compiler.is_compiling():
        return _take_now(scope, device, rows, period, p)
    handle = scope.site.handle
    state = _take(compiling.in_order(), handle, device, rows, period, p, scope.counter)
    return state, (0, 0, 0, 0)


@eager.never_a_frame
def _take_now(scope: Running, device: torch.device, rows: int, period: int, p: float) -> _Taken:
    site = scope.site
    if eager.in_transform() and transforms.in_vmap():
        raise RuntimeError(
            f"{site} runs under vmap, whose members would share one mask. Give the model "
            "the whole batch, or call isodrop.torch.dropout with a key and each member's ids"
        )
    if arrays.in_jit_trace() or is_recorded():
        tracer = "torch.jit.trace" if arrays.in_jit_trace() else "make_fx"
        raise RuntimeError(
            f"{tracer} would repeat one mask of {site}: use torch.compile or model.eval(). If the "
            "draw is in a branch of torch.cond, which traces too, draw before it"
        )
    _replay.note_enclosing(scope)
    functions.guard_backward(site)
    seed, batch, _, _, fold, captured = _logged(site, device, rows, period, p, scope.counter)
    if captured is not None:
        return captured, (0, 0, 0, 0)
    with eager.unobserved():
        return _unfold(batch.packed(device, period)[0, 3:], fold), (seed, batch.step, 0, 0)


def _subject(site: Site) -> object:
    """What the log of _replay.py files this Site's draws under.

    A scope goes by its name. A recomputation enters it again, perhaps in another thread, and each
    thread has its own ScopeSites.
    """
    return str(site) if site.is_scope else site


def batch_size(site: Site) -> int:
    """The number of samples, or 0 if there is no batch.

    It is read from a tensor's shape, so that compiled code can keep it symbolic.
    """
    batch = site.run.batch if torch.compiler.is_compiling() else batch_of_next_draw(site)
    return 0 if batch is None else batch.samples.shape[0]


def batch_of_next_draw(site: Site) -> Batch | None:
    """The current Batch; but in a recomputation that of the forward pass, which may be older."""
    ticket: _Ticket | None = _replay.upcoming(_subject(site))
    return ticket.batch if ticket else site.run.batch


def _logged(
    site: Site, device: torch.device, rows: int, period: int, p: float, counter: int
) -> _Ticket:
    issue = functools.partial(_issue, site, device, rows, period, counter)
    ticket = _replay.chosen(_subject(site), p, issue, site.refuse_backward)
    if ticket.rows != rows or ticket.period != period:
        raise RuntimeError(
            f"in a checkpoint, {site} draws for another kind of tensor than in its forward pass, "
            "so its gradient would be wrong. If that is a parameter, read it within the checkpoint "
            "instead of passing it as an argument"
        )
    return ticket


def _issue(site: Site, device: torch.device, rows: int, period: int, counter: int) -> _Ticket:
    batch, stream = site.run.batch, stream_of_device(device)
    fits = batch is not None and (period <= 0 or not rows % max(batch.size, 1))
    if not fits and counter != MASKS and site.leaves and not is_capturing():
        return _left_to_pytorch(rows, period)
    if batch is None:
        raise RuntimeError(
            f"{site} needs to know the step and the samples in order to train. Call "
            "isodrop.torch.set_batch(model, step, samples) before each micro-batch, or model.eval()"
        )
    fold = 1 if rows == batch.size or period <= 0 else _fold(site, batch, rows, period)
    is_captured = stream != 0 and is_capturing()
    seed = _next_seed(site, batch, counter, is_captured)
    if not is_captured or stream is None:  # a graph holds no work of the CPU
        return _Ticket(seed, batch, rows, period, fold, None)
    base = batch.graph_inputs.get(batch.graph_slot(device, period))
    if base is None:
        raise RuntimeError("run the model once on a batch of this size before a graph captures it")
    site.run.was_captured = True
    with eager.unobserved():
        return _Ticket(seed, batch, rows, period, fold, _pack(base, seed, fold))


def _left_to_pytorch(rows: int, period: int) -> _Ticket:
    """For noise that `leave` covers, when there is no batch or its rows do not fit the batch.

    The seed comes from PyTorch's generator, and each row counts as a sample.
    """
    with converting.key_off(), torch.device("cpu"):
        seed = int(torch.randint(2**62, ()))
        return _Ticket(seed, Batch(0, torch.arange(rows), {}), rows, period, 1, None)


@eager.never_a_frame
def _next_seed(site: Site, batch: Batch, counter: int, is_captured: bool) -> int:
    """Returns the Key.seed of the Site's next draw, and advances its counter."""
    if site.is_enclosed:
        raise RuntimeError(
            f"{site} was added after convert, and so draws in the name of the module around it, "
            "but was called without that one. Convert the model again"
        )
    name, first_seed = site.counters[counter]
    if batch.repeated:
        caching.check_draw(site, batch, name)
    if not site.run.has_seed:
        twins.note_draw(site.run, first_seed)
    if site.is_scope:
        _note_line(site)
    elif not site.is_checked:
        site.is_checked = True
        site.run.checks_wanted += 1
    # A capture counts its draws apart, and from the start. So a replay gets the numbers of the
    # first pass after set_batch, however many warm-up passes came before the capture.
    if batch.captured_draws and not is_captured:
        batch.captured_draws.clear()
    draws = batch.captured_draws if is_captured else batch.draws
    count = draws.get(name) or batch.earlier_draws.get(name, 0)
    draws[name] = count + 1
    return (first_seed + count + 2**63) % 2**64 - 2**63  # as int64


def _note_line(site: Site) -> None:
    """Asks for a check of the rows when a new line of code draws in a scope.

    Unlike a module, a scope may hold other code each time that it is entered.
    """
    line, scope = callers.line(), thread.scope
    if scope is not None and scope.rows is not None:
        site.checks_left[line] = 0
    elif line not in site.checks_left:
        site.checks_left[line] = _ENTRIES_TO_WAIT
        site.run.checks_wanted += 1


def _fold(site: Site, batch: Batch, rows: int, period: int) -> int:
    """How many of the rows belong to each sample. It is negated if the Site is stacked."""
    if not batch.size or rows % batch.size:
        named = "its samples are" if site.is_scope else "set_batch named"
        raise ValueError(
            f"{site} draws for a tensor with {rows} on its batch axis, but {named} {batch.size}. "
            "Each micro-batch needs its own samples, with one number for each of its rows. If "
            f"that tensor has the batch on another axis, use {site.option('batch_axis', 1)}. If "
            f"all samples share it, use {site.option('batch_axis', None)}; a single number for "
            "all can have the shape (). In convert, {rank: axis} in place of an axis "
            "serves just the tensors of that rank. For rows that are picked or routed, use "
            "isodrop.torch.picked"
        )
    if rows // batch.size > period:
        raise ValueError(
            f"{site} draws for a tensor with {rows // batch.size} rows for each sample, and at "
            f"most {period} of that shape fit: reshape it so that the batch has its own axis"
        )
    return rows // batch.size * (-1 if site.is_stacked else 1)


def _pack(base: Tensor, seed: int, fold: int) -> Tensor:
    """A new tensor with the key and then the id of each row. base is as Batch.packed returns it."""
    packed = torch.add(*base.unbind(), alpha=seed)
    return packed if fold == 1 else torch.cat([packed[:3], _unfold(packed[3:], fold)])


def _unfold(ids: Tensor, fold: int) -> Tensor:
    """The id of each row, from the id of each sample and the fold that _fold gave.

    The ids [0, 10] become [0, 1, 10, 11] with a fold of 2, and [0, 10, 1, 11] with a fold of -2.
    """
    if fold == 1:
        return ids
    by_sample = ids[:, None] + torch.arange(abs(fold), device=ids.device)
    return (by_sample.T if fold < 0 else by_sample).flatten()


@torch.library.custom_op("isodrop::take", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _take(
    after: Tensor,
    handle: Tensor,
    device: torch.device,
    rows: int,
    period: int,
    p: float,
    counter: int,
) -> Tensor:
    site, scope = site_with(handle), thread.scope
    if scope is not None and not scope.has_key:
        # Compiled code within an eager Scope needs the mode. Tracing notes that, but this graph may
        # have been traced for another model.
        scope.site.run.needs_mode = True
        if scope.site is site:
            _replay.note_enclosing(scope)
    seed, batch, _, _, fold, captured = _logged(site, device, rows, period, p, counter)
    if captured is not None:
        return captured.clone()  # compiled code reuses a result's memory
    return _pack(batch.packed(device, period), seed, fold)


@_take.register_fake
def _(after: Tensor, handle: Tensor, device: torch.device, rows: int, *_: object) -> Tensor:
    return torch.empty(3 + rows, dtype=torch.int64, device=device)


if compiling:
    compiling.run_once_in_order(_take)
