"""Checks a call that the user's code makes of a converted model, or of a part of one."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..._compat import compiling, eager
from ..._libraries.pytorch import is_capturing
from .. import _replay
from . import caching, twins, watching
from .state import Site, site_with


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value] if value.dim() and not value.is_nested else []
    if isinstance(value, Mapping):
        value = list(value.values())
    elif hasattr(type(value), "__dataclass_fields__"):
        value = [getattr(value, name, None) for name in value.__dataclass_fields__]  # type: ignore[attr-defined]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def batch_lengths(site: Site, tensors: Sequence[Tensor]) -> list[int]:
    """The lengths in the inputs that could be the batch size.

    They are those of the Site's batch axis, and of axis 0, since a model may transpose its inputs.
    """
    if (axis := site.batch_axis) is None:
        return []
    lengths = [tensor.shape[axis] for tensor in tensors if 0 < axis < tensor.dim()]
    return lengths + [tensor.shape[0] for tensor in tensors]


def check(site: Site, inputs: object) -> None:
    """Refuses inputs that do not fit set_batch, and tells caching.py and twins.py of the call.

    Only the root's inputs must have the batch size. A part of the model may get [B * T, D].
    """
    is_compiling, has_gradients = torch.compiler.is_compiling(), torch.is_grad_enabled()
    if not (site.is_root or is_compiling or caching.matters(site, has_gradients)):
        return
    given = tensors_in(inputs)
    lengths = batch_lengths(site, given) if site.is_root else []
    tensors = [t for t in given if type(t) is Tensor and t.layout == torch.strided]
    if is_compiling:
        tensors = [tensor.detach() for tensor in tensors]
        _check_in_graph(compiling.in_order(), site.handle, lengths, tensors, has_gradients)
    else:
        _check_now(site, lengths, tensors, has_gradients)


@eager.never_a_frame
def _check_now(
    site: Site, lengths: Sequence[int], tensors: Sequence[Tensor], has_gradients: bool
) -> None:
    if _replay.is_recomputing():
        return
    # Only here can a wrong size be noticed reliably. Within the model, a batch of twice the size
    # would look like one with two rows for each sample.
    if (batch := site.run.batch) and lengths and batch.size not in lengths:
        raise ValueError(
            f"set_batch named {batch.size} samples, but the model got a batch of {lengths[0]}. "
            "Call set_batch before each micro-batch, with one number for each of its rows. If the "
            "batch is not on the first axis, tell convert with batch_axis"
        )
    twins.check(site.run)
    caching.note_call(site, tensors, has_gradients)


@torch.library.custom_op(
    "isodrop::check_inputs", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe]
)
def _check_in_graph(
    after: Tensor,
    handle: Tensor,
    lengths: Sequence[int],
    tensors: Sequence[Tensor],
    has_gradients: bool,
) -> Tensor:
    site = site_with(handle)
    _check_now(site, lengths, tensors, has_gradients)
    if site.is_root and not (_replay.is_recomputing() or is_capturing()):
        watching.begin_in_graph(site)
    return torch.empty(0, device="cpu")


_check_in_graph.register_fake(lambda *_: torch.empty(0, device="cpu"))
if compiling:
    compiling.run_once_in_order(_check_in_graph)
