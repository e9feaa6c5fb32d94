"""Refuses a pass that seems to repeat an earlier one, but would get other masks.

Gradient caching runs the model without gradients, restores PyTorch's generator, and runs the same
inputs again with gradients. It counts on equal masks. A converted model leaves that generator
alone, so it cannot see the restoring, and can only recognize the two passes by their inputs.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._compat import eager
from ..._libraries.pytorch import is_capturing
from .state import Batch, Call, Site

_ELEMENTS_KEPT = 2**16  # of each input
# The first call is kept as well. Gradient caching repeats every call, so recognizing one is enough.
_LATEST_CALLS_KEPT = 3


def matters(site: Site, has_gradients: bool) -> bool:
    """Whether note_call has anything to do. In an ordinary training step it has nothing."""
    batch = site.run.batch
    return batch is not None and (not has_gradients or site in batch.calls_without_gradients)


def note_call(site: Site, tensors: Sequence[Tensor], has_gradients: bool) -> None:
    """Remembers a call without gradients, or looks for one that a call with gradients repeats.

    It is for a call from the user's code: of the whole model, or of a part such as one of two
    encoders.
    """
    batch = site.run.batch
    if not (batch and tensors and matters(site, has_gradients)):
        return
    if eager.in_transform() or is_capturing():
        return
    with eager.unobserved():
        inputs = [(tensor.shape, _some_of(tensor)) for tensor in tensors]
        if has_gradients:
            earlier = batch.calls_without_gradients[site]
            batch.repeated[site] = next((c for c in earlier if _are_equal(c.inputs, inputs)), None)
        # Gradients are also off within an autograd.Function, such as a reentrant checkpoint. That
        # is an ordinary training pass, and is not remembered.
        elif eager.tangents_are_visible() or torch.is_inference_mode_enabled():
            calls = batch.calls_without_gradients.setdefault(site, [])
            calls.append(Call(inputs, dict(batch.draws)))
            del calls[1:-_LATEST_CALLS_KEPT]
            batch.repeated[site] = None


def check_draw(site: Site, batch: Batch, counter: str) -> None:
    for called, earlier in batch.repeated.items():
        is_within = called.is_root or f"{site.name}.".startswith(f"{called.name}.")
        if earlier and is_within and earlier.draws.get(counter) != batch.draws.get(counter):
            raise RuntimeError(
                f"{called} has run on these inputs without gradients since set_batch, and would "
                "now get other masks, even if PyTorch's generator was restored. For the same "
                "masks, as gradient caching needs, call set_batch before each pass. For other "
                "masks, give the passes different samples, or run the one with gradients first"
            )


def _some_of(tensor: Tensor) -> Tensor:
    # The step is odd, since an even one might sample a single column of the tensor.
    step = tensor.numel() // _ELEMENTS_KEPT + 1 | 1
    return tensor.detach().flatten()[::step].clone()


def _are_equal(*calls: Sequence[tuple[torch.Size, Tensor]]) -> bool:
    return len(calls[0]) == len(calls[1]) and all(
        (shape, a.dtype, a.device) == (other_shape, b.dtype, b.device)
        and torch.allclose(a, b, rtol=0, atol=0, equal_nan=True)
        for (shape, a), (other_shape, b) in zip(*calls, strict=True)
    )
