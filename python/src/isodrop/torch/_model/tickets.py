"""The key and the ids for a module's next draw: in eager mode, in a CUDA graph, or compiled.

Compiled code takes them through operators, so that it holds no step, name, count or batch size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ... import _torch_private as private
from ..._keys import Key
from .._draws import _signed
from . import caching, checkpoints, twins
from .inputs import batch_lengths, check_fit
from .state import Batch, Site, is_capturing, site_with, unfold


class Ticket(NamedTuple):
    seed: int
    batch: Batch
    rows: int
    period: int
    fold: int
    p: float
    captured: Tensor | None
    """In a CUDA graph, what pack returns. Each replay computes it anew."""


def _fold(site: Site, batch: Batch, rows: int, period: int) -> int:
    """How many rows belong to each sample."""
    if rows == batch.size or not period:
        return 1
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
    packed = torch.add(*base.unbind(), alpha=_signed(seed))
    return packed if fold == 1 else torch.cat([packed[:3], unfold(packed[3:], fold)])


def _issue(site: Site, device: torch.device, rows: int, period: int, p: float) -> Ticket:
    batch = site.run.batch
    if batch is None:
        raise RuntimeError(
            f"{site} needs to know the step and the samples in order to train. Call "
            "isodrop.torch.set_batch(model, step, samples) before each micro-batch, or model.eval()"
        )
    if site.is_enclosed:
        raise RuntimeError(
            f"{site} was added after convert, and so draws in the name of the module around it, "
            "but was called without that one. Convert the model again"
        )
    fold = _fold(site, batch, rows, period)
    caching.check_draw(site, batch)
    twins.note_draw(site.run, site.first_seed)
    # A replay stands for the first calls after set_batch, however many warm-ups came before.
    is_captured = is_capturing()
    if not is_captured:
        batch.captured_draws.clear()
    draws = batch.captured_draws if is_captured else batch.draws
    count = draws.get(site.name) or batch.earlier_draws.get(site.name, 0)
    draws[site.name] = count + 1
    seed = (site.first_seed + count) % 2**64
    if not is_captured or device.type == "cpu":  # as layer-drop's, which a graph cannot repeat
        return Ticket(seed, batch, rows, period, fold, p, None)
    base = batch.graph_inputs.get((device, batch.size, period))
    if base is None:
        raise RuntimeError("run the model once on a batch of this size before a graph captures it")
    with private.unobserved():
        return Ticket(seed, batch, rows, period, fold, p, _pack(base, seed, fold))


def _ticket(
    site: Site,
    device: torch.device,
    rows: int,
    period: int,
    p: float,
    scope: checkpoints.Enclosing | None,
) -> Ticket:
    ticket = checkpoints.remembered(
        site, "key", lambda: _issue(site, device, rows, period, p), scope
    )
    if ticket.p != p:
        raise RuntimeError(
            f"in a checkpoint, {site} drops a share of {p}, but of {ticket.p} in its forward pass, "
            "so its gradient would be wrong. Change p only after backward"
        )
    if ticket.rows != rows or ticket.period != period:
        raise RuntimeError(
            f"in a checkpoint, {site} drops from another kind of tensor than in its forward pass, "
            "so its gradient would be wrong. If that is a parameter, read it within the checkpoint "
            "instead of passing it as an argument"
        )
    return ticket


@private.never_compiled
def _take_now(
    scope: checkpoints.Enclosing, device: torch.device, rows: int, period: int, p: float
) -> tuple[Key | Tensor, Tensor]:
    if private.in_vmap():
        raise RuntimeError(
            f"{scope.site} runs under vmap, whose members would share one mask. Give the model "
            "the whole batch, or call isodrop.torch.dropout with a key and each member's ids"
        )
    if private.operators_are_watched() and get_proxy_mode() is not None:
        raise RuntimeError(
            f"make_fx would repeat one mask of {scope.site}: use torch.compile or model.eval()"
        )
    seed, batch, _, _, fold, _, captured = _ticket(scope.site, device, rows, period, p, scope)
    if captured is not None:
        return captured[:3], captured[3:]
    return Key(seed, batch.step), batch.ids(device, period, fold)


@torch.library.custom_op("isodrop::take", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _take(
    after: Tensor, handle: Tensor, device: torch.device, rows: int, period: int, p: float
) -> Tensor:
    seed, batch, _, _, fold, _, captured = _ticket(site_with(handle), device, rows, period, p, None)
    if captured is not None:
        return captured.clone()  # compiled code reuses a result's memory
    return _pack(batch.packed(device, period), seed, fold)


@_take.register_fake
def _(after: Tensor, handle: Tensor, device: torch.device, rows: int, *_: object) -> Tensor:
    return torch.empty(3 + rows, dtype=torch.int64, device=device)


@torch.library.custom_op(
    "isodrop::check_inputs", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe]
)
def _check_inputs(
    after: Tensor,
    handle: Tensor,
    lengths: Sequence[int],
    tensors: Sequence[Tensor],
    has_gradients: bool,
) -> Tensor:
    _check_inputs_now(site_with(handle), lengths, tensors, has_gradients)
    return torch.empty(0, device="cpu")


@_check_inputs.register_fake
def _(*_: object) -> Tensor:
    return torch.empty(0, device="cpu")


@private.never_compiled
def _check_inputs_now(
    site: Site, lengths: Sequence[int], tensors: Sequence[Tensor], has_gradients: bool
) -> None:
    if not checkpoints.is_recomputing():
        check_fit(site, lengths)
        twins.check(site.run)
        caching.note_call(site, tensors, has_gradients)


private.run_once_in_order(_take, _check_inputs)


def _distinct() -> Tensor:
    """The compiler merges calls with equal arguments, but never two empty tensors."""
    return torch.empty(0, device="cpu")


def take(
    scope: checkpoints.Enclosing, device: torch.device, rows: int, period: int, p: float
) -> tuple[Key | Tensor, Tensor]:
    """The key of the module's next draw, and an id for each row: sample * period + row in it.

    A recomputation must have the p of its forward pass.
    """
    if not torch.compiler.is_compiling():
        return _take_now(scope, device, rows, period, p)
    packed = _take(_distinct(), scope.site.handle, device, rows, period, p)
    return packed[:3], packed[3:]


def check_inputs(site: Site, inputs: object) -> None:
    """For a call from outside. A part of the model may get a batch that is already folded."""
    lengths = batch_lengths(site, inputs) if site.is_root else []
    tensors = caching.comparable(inputs)
    if not torch.compiler.is_compiling():
        _check_inputs_now(site, lengths, tensors, torch.is_grad_enabled())
    else:
        tensors = [tensor.detach() for tensor in tensors]
        _check_inputs(_distinct(), site.handle, lengths, tensors, torch.is_grad_enabled())
