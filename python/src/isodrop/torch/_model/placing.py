"""Makes and uses the Draw for one tensor, with its batch axis moved to the front meanwhile."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from . import checks, local_shards, naming, tokens, tracing
from .state import MASKS, Layout, Running


def apply(
    scope: Running,
    run: Callable[..., Tensor],
    x: Tensor,
    p: float,
    axis: int | None,
    by_channel: bool,
    inplace: bool = False,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    is_fill: bool = False,
) -> Tensor:
    """Makes the module's next Draw for x, and returns run(x, bias, residual, draw, p, inplace).

    run is _ops.dropout or has its signature. It gets x with the batch axis, which is `axis`, moved
    to the front. If x has more axes than formula.py provides for, its leading ones after the batch
    are merged. The result is moved back to the shape of x.

    With is_fill, only the shape of x is used, and bias and residual are the tensors of the
    distribution's parameters.
    """
    site = scope.site
    if x.is_nested:
        raise TypeError(f"{site} draws for a nested tensor: pad the batch")
    shape, p = x.shape, float(p)
    rank = len(shape)
    is_activation = rank > 0 and (type(x) is Tensor or not isinstance(x, torch.nn.Parameter))
    if site.axes_by_rank is not None:
        axis = site.axes_by_rank.get(rank, axis)
    axis = axis if is_activation else None
    if axis is not None and axis >= rank:
        raise ValueError(
            f"{site} draws for a tensor of shape {tuple(shape)}, which lacks the batch "
            f"axis {axis}. Use {site.option('batch_axis', 0)}"
        )
    is_checked = is_dynamo_compiling() or scope.rows is not None
    is_guess = is_checked and tracing.before_draw(scope, x, axis, is_fill)
    if site.fixed_lengths:
        checks.check_lengths(site, shape)
    cut = local_shards.find(scope, x, False) if site.run.tensor_parallel else None
    layout = tokens.layout_for(site) if site.run.has_positions and axis is not None else None
    is_in_form = axis == 0 and layout is None and (by_channel or rank <= naming.MAX_RANK)
    if is_in_form or (axis is None and scope.counter != MASKS):
        shared_from = 2 if by_channel else rank
        draw = naming.draw(scope, shape, x.device, p, axis == 0, shared_from, cut, is_activation)
        y = run(x, bias, residual, draw, p, inplace)
    else:
        y = _rearranged(scope, run, (x, bias, residual), p, axis, by_channel, cut, layout)
        y = x.copy_(y) if inplace else y
    if is_guess and axis is not None:
        tracing.claim(scope, y, axis)
    return y


def _rearranged(
    scope: Running,
    run: Callable[..., Tensor],
    tensors: tuple[Tensor, Tensor | None, Tensor | None],
    p: float,
    axis: int | None,
    by_channel: bool,
    cut: local_shards.Cut | None,
    layout: Layout | None,
) -> Tensor:
    site, x = scope.site, tensors[0]
    is_flattened = not by_channel and x.dim() + (axis is None) > naming.MAX_RANK
    view = _arranged(x, axis, is_flattened)
    if cut is not None:
        if is_flattened:
            raise RuntimeError(f"{site} draws for a plain shard. {local_shards.REMEDY}")
        moved = 0 if cut.axis == axis else cut.axis + (axis is None or cut.axis < axis)
        cut = cut._replace(axis=moved)
    shared_from = 2 + (axis is None) if by_channel else view.dim()
    terms = [t if t is None else _arranged(t.expand_as(x), axis, is_flattened) for t in tensors[1:]]
    y = (
        tokens.apply(scope, layout, run, [view, *terms], p, shared_from, cut)
        if layout is not None
        else None
    )
    if y is None:
        has_batch = axis is not None
        is_activation = x.dim() > 0 and not isinstance(x, torch.nn.Parameter)
        draw = naming.draw(
            scope, view.shape, x.device, p, has_batch, shared_from, cut, is_activation
        )
        y = run(view, *terms, draw, p)
    y = y.reshape(_arranged(x, axis, False).shape)
    return y.squeeze(0) if axis is None else y.movedim(0, axis)


def _arranged(x: Tensor, batch_axis: int | None, is_flattened: bool) -> Tensor:
    x = x.unsqueeze(0) if batch_axis is None else x.movedim(batch_axis, 0)
    return x.flatten(1, 1 - naming.MAX_RANK) if is_flattened else x
