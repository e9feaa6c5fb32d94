"""For each random function of PyTorch that a converted model takes over, the keyed call.

A replacement gets the Scope, then the function's own arguments. It returns NotImplemented to leave
the call to PyTorch.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Unpack, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from ... import _dtensor, _operations
from ... import _torch_private as private
from ..._keys import Placement
from .. import _context_parallel, _draws, functional
from .._attention import scaled_dot_product_attention
from . import frozen, local_shards, placement, sequences
from .checkpoints import Enclosing


def _drop(
    scope: Enclosing,
    function: Callable[..., Tensor],
    x: Tensor,
    axis: int | None,
    by_channel: bool,
    terms: Sequence[Tensor | None] = (),
    **arguments: Any,
) -> Tensor:
    """function(x, *terms) with the batch axis first, and with no more axes than have lengths."""
    if x.is_nested:
        raise TypeError(f"{scope.site} drops from a nested tensor: pad the batch")
    is_activation = x.dim() > 0 and not isinstance(x, torch.nn.Parameter)
    axis, p = axis if is_activation else None, arguments["p"]
    if axis is not None and axis >= x.dim():
        raise ValueError(
            f"{scope.site} drops from a tensor of shape {tuple(x.shape)}, which lacks the batch "
            f"axis {axis}. Tell convert its own: batch_axis={{'{scope.site.name}': 0}}"
        )
    if scope.site.run.witness and axis is not None:
        scope.site.run.witness(scope.site, x, axis)
    cut = local_shards.find(scope, x, False)
    is_flattened = not by_channel and x.dim() + (axis is None) > placement.MAX_RANK
    if axis == 0 and not is_flattened:
        shared_from = 2 if by_channel else x.dim()
        keywords = placement.keywords(scope, x.shape, x.device, p, True, shared_from, cut, True)
        return function(x, *terms, **arguments, **keywords)

    def batch_first(t: Tensor) -> Tensor:
        return t.unsqueeze(0) if axis is None else t.movedim(axis, 0)

    def arranged(t: Tensor) -> Tensor:
        return batch_first(t).flatten(1, 1 - placement.MAX_RANK) if is_flattened else batch_first(t)

    if cut is not None:
        if is_flattened:
            raise RuntimeError(f"{scope.site} drops from a plain shard. {local_shards.REMEDY}")
        moved = 0 if cut.axis == axis else cut.axis + (axis is None or cut.axis < axis)
        cut = cut._replace(axis=moved)
    view = arranged(x)
    shared_from = 2 + (axis is None) if by_channel else view.dim()
    keywords = placement.keywords(
        scope, view.shape, x.device, p, axis is not None, shared_from, cut, is_activation
    )
    inplace = arguments.pop("inplace", False)
    terms = [term if term is None else arranged(term.expand_as(x)) for term in terms]
    y = function(view, *terms, **arguments, **keywords).reshape(batch_first(x).shape)
    y = y.squeeze(0) if axis is None else y.movedim(0, axis)
    return x.copy_(y) if inplace else y


def _refuse_placement(scope: Enclosing, given: Placement) -> NoReturn:
    raise TypeError(
        f"{scope.site} passes {', '.join(given)} to isodrop with no key, but a converted model "
        "places its masks itself. Give that call a key"
    )


def _dropout(is_alpha: bool, rank: int | None, by_channel: bool) -> Callable[..., Any]:
    """rank is that of a batch, for the kinds that also take one sample with no batch axis."""
    function = functional.alpha_dropout if is_alpha else functional.dropout

    def replacement(
        scope: Enclosing,
        input: Tensor,
        p: float = 0.5,
        training: bool = not is_alpha,
        inplace: bool = False,
        **given: Unpack[Placement],
    ) -> Any:
        if not training or not 0 < p <= 1:
            return NotImplemented
        if given:
            _refuse_placement(scope, given)
        axis = scope.batch_axis
        if rank is not None and input.dim() != rank:
            if input.dim() != rank - 1:
                raise ValueError(f"input: need {rank - 1} or {rank} axes, not {input.dim()}")
            batch = input.unsqueeze(0)
            axis = None if axis is None else 0
            output = _drop(scope, function, batch, axis, True, p=p, training=True).squeeze(0)
            return input.copy_(output) if inplace else output
        if by_channel and input.dim() < 2:
            raise ValueError("input: channel dropout needs a batch axis and a channel axis")
        if by_channel and axis is not None and axis > 1:  # samples there would share their masks
            axis = 0
        return _drop(scope, function, input, axis, by_channel, p=p, training=True, inplace=inplace)

    return replacement


def _builtin(replacement: Callable[..., Any], inplace: bool) -> Callable[..., Any]:
    """torch.dropout and its like, which name their arguments differently."""

    def builtin(scope: Enclosing, input: Tensor, p: float, train: bool) -> Any:
        return replacement(scope, input, p, train, inplace)

    return builtin


def _bias_dropout_add(
    scope: Enclosing,
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    p: float = 0.5,
    training: bool = True,
    **given: Unpack[Placement],
) -> Any:
    if not training or not 0 < p <= 1:
        return NotImplemented
    if given:
        _refuse_placement(scope, given)
    axis = scope.batch_axis
    return _drop(scope, functional.bias_dropout_add, x, axis, False, (bias, residual), p=p)


def _attention(
    scope: Enclosing,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    **given: Unpack[Placement],
) -> Any:
    if _context_parallel.is_split(query):
        sequences.note_attention(query)
    if not 0 < dropout_p <= 1:
        return NotImplemented
    if given:
        _refuse_placement(scope, given)
    if query.is_nested:
        raise TypeError(f"{scope.site} attends over nested tensors with dropout: pad the batch")
    cut = local_shards.find(scope, query, True)
    has_batch = scope.batch_axis is not None
    is_raised = not has_batch or query.dim() == key.dim() == 2
    if is_raised:
        rank = max(query.dim(), key.dim())
        query, key, value = [t[(None,) * (rank + 1 - t.dim())] for t in (query, key, value)]
        cut = None if cut is None else cut._replace(axis=cut.axis + 1)
    # Not broadcast_shapes, since groups of query heads may share a key head.
    leading = list(query.shape[:-2])
    leading = [1] * (key.dim() - query.dim()) + leading
    for axis in range(-key.dim(), -2):
        if leading[axis + 2] == 1:
            leading[axis + 2] = key.shape[axis]
    shape = (*leading, query.shape[-2], key.shape[-2])
    if len(shape) > placement.MAX_RANK:
        raise ValueError(f"{scope.site} has attention weights of shape {shape}: merge some axes")
    keywords = placement.keywords(scope, shape, query.device, dropout_p, has_batch, len(shape), cut)
    output = scaled_dot_product_attention(
        query,
        key,
        value,
        attn_mask,
        dropout_p,
        is_causal,
        scale=scale,
        enable_gqa=enable_gqa,
        **keywords,
    )
    return output.squeeze(0) if is_raised else output


def _path_keywords(
    scope: Enclosing, shape: Sequence[int], device: torch.device, p: float
) -> dict[str, Any] | None:
    """For one number a sample, as drop-path draws; or one for all samples, as layer-drop does."""
    axis = scope.batch_axis if shape else None
    if len(shape) == 1 or any(n != 1 for at, n in enumerate(shape) if at != axis):
        return None
    if axis is not None and axis >= len(shape):
        return None
    rows = 1 if axis is None else shape[axis]
    return placement.keywords(scope, (rows,), device, p, axis is not None, 1)


def _bernoulli(scope: Enclosing, self: Tensor, p: Any = 0.5, *, generator: Any = None) -> Any:
    if generator is not None or isinstance(p, Tensor) or not 0 <= p <= 1:
        return NotImplemented
    keywords = _path_keywords(scope, self.shape, self.device, 1 - p)
    if keywords is None:
        return NotImplemented
    rows = keywords["ids"][0].shape
    kept = functional.mask(rows, 1 - p, device=self.device, **keywords).view(self.shape)
    if _dtensor.is_dtensor(self):
        whole: Any = self
        mesh = whole.device_mesh
        kept = type(whole).from_local(kept, mesh).redistribute(mesh, whole.placements)
    return self.copy_(kept)


@torch.library.custom_op("isodrop::uniform_rows", mutates_args=())
def _uniform_rows(
    like: Tensor, state: Tensor | None, numbers: Sequence[int], dtype: torch.dtype
) -> Tensor:
    out = torch.empty_like(like, dtype=dtype)
    key, place = _draws.Draw(state, tuple(numbers)).arguments(out.shape)
    _operations.uniform(key, out=out, **place)
    return out


@_uniform_rows.register_fake
def _(like: Tensor, state: Tensor | None, numbers: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty_like(like, dtype=dtype)


def _rand(scope: Enclosing, *size: Any, dtype: Any = None, device: Any = None, **more: Any) -> Any:
    shape = size[0] if len(size) == 1 and isinstance(size[0], list | tuple) else size
    shape = more.pop("size", shape)
    if more:
        return NotImplemented
    like = torch.empty(0, dtype=dtype, device=device)  # has PyTorch's defaults
    keywords = _path_keywords(scope, shape, like.device, 0.0)
    if keywords is None:
        return NotImplemented
    ids, key = keywords["ids"][0], keywords.pop("key")
    draw = _draws.resolve(ids.shape, ids.device, 0.0, key, cast(Placement, keywords))
    return frozen.guarded(_uniform_rows(ids, draw.state, draw.numbers, like.dtype).view(shape))


# By their names in torch.nn.functional, and in isodrop.torch.
FUNCTIONAL = {
    "dropout": _dropout(False, None, False),
    "dropout1d": _dropout(False, 3, True),
    "dropout2d": _dropout(False, None, True),
    "dropout3d": _dropout(False, 5, True),
    "alpha_dropout": _dropout(True, None, False),
    "feature_alpha_dropout": _dropout(True, None, True),
}


def _table() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {
        private.attention: _attention,
        scaled_dot_product_attention: _attention,
        functional.bias_dropout_add: _bias_dropout_add,
        Tensor.bernoulli_: _bernoulli,
        torch.rand: _rand,
    }
    for name, replacement in FUNCTIONAL.items():
        table[getattr(F, name)] = table[getattr(functional, name)] = replacement
    for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"):
        replacement = FUNCTIONAL["dropout2d" if name == "feature_dropout" else name]
        table[getattr(torch, name)] = _builtin(replacement, False)
        table[getattr(torch, name + "_")] = _builtin(replacement, True)
    return table


REPLACEMENTS = _table()
