"""Refuses a pass that seems to repeat an earlier one, but would get other masks.

Gradient caching runs the model without gradients, restores PyTorch's generator, and runs the same
inputs again with gradients. It counts on equal masks. A converted model leaves that generator
alone, so it cannot see the restoring, and can only recognize the two passes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import _torch_private as private
from . import checkpoints
from .inputs import tensors_in
from .state import Batch, Site, is_capturing


def comparable(inputs: object) -> list[Tensor]:
    return [t for t in tensors_in(inputs) if type(t) is Tensor and t.layout == torch.strided]


def check_part(site: Site, inputs: object) -> None:
    """For a module that is called with no Scope around it, as one of two encoders may be."""
    batch, has_gradients = site.run.batch, torch.is_grad_enabled()
    if batch is None or (has_gradients and not batch.calls_without_gradients):
        return
    if site.is_root or any(called.is_root for called in batch.calls_without_gradients):
        return  # the call of the whole model covers this one
    if not checkpoints.is_recomputing():
        check_call(site, comparable(inputs), has_gradients)


def check_call(site: Site, tensors: Sequence[Tensor], has_gradients: bool) -> None:
    """Gradient caching repeats every pass, so it is enough to remember a module's first."""
    batch = site.run.batch
    if batch is None or has_gradients != (site in batch.calls_without_gradients):
        return
    # Gradients are also off within an autograd.Function, such as a reentrant checkpoint.
    in_function = not (private.tangents_are_visible() or torch.is_inference_mode_enabled())
    if private.in_transform() or is_capturing() or (in_function and not has_gradients):
        return
    with private.unobserved():
        if not has_gradients:
            copies = [tensor.clone() for tensor in tensors]
            batch.calls_without_gradients[site] = _draws_within(site, batch), copies
            return
        draws, copies = batch.calls_without_gradients[site]
        if _draws_within(site, batch) > draws and _are_equal(tensors, copies):
            raise RuntimeError(
                f"{site} has run on these inputs without gradients since set_batch, and would now "
                "get other masks, even if PyTorch's generator was restored. For the same masks, as "
                "gradient caching needs, call set_batch before each pass. For other masks, give "
                "the passes different samples, or run the one with gradients first"
            )


def _draws_within(site: Site, batch: Batch) -> int:
    start = "" if site.is_root else f"{site.name}."
    return sum(count for name, count in batch.draws.items() if f"{name}.".startswith(start))


def _are_equal(tensors: Sequence[Tensor], others: Sequence[Tensor]) -> bool:
    return len(tensors) == len(others) and all(
        (a.shape, a.dtype, a.device) == (b.shape, b.dtype, b.device)
        and torch.allclose(a, b, rtol=0, atol=0, equal_nan=True)
        for a, b in zip(tensors, others, strict=True)
    )
