"""Replacements for the dropout functions of torch.nn.functional, which store no mask.

Each takes PyTorch's arguments, and also a key and the keywords of isodrop.Placement. A key is an
isodrop.Key, or a tensor of 3 int64 values: seed, subsequence and offset. A call with no key gets
its mask from the converted model or the scope around it. Outside those, it takes a key from
PyTorch's CPU generator, whatever the tensor's device.

They refuse a p outside [0, 1], an isodrop.Generator as the key, and a tensor that is sparse, holds
no floats or has more than 8 axes. Within a converted model or a scope, a placement needs a key.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, Unpack

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import handle_torch_function

from .._compat import eager
from .._keys import MAX_RANK, Key, Placement
from .._libraries.dtensor import TensorPlace
from . import _containers, _draw, _ops, _variants

__all__ = [
    "alpha_dropout",
    "bias_dropout_add",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
    "mask",
]

AnyKey: TypeAlias = Key | Tensor | None


def _drops(p: float, training: bool) -> bool:
    if not 0 <= p <= 1:
        raise ValueError(f"p: {p} is outside [0, 1]")
    return training and p > 0


def is_taken_over(x: Any, key: AnyKey) -> bool:
    """Whether the call must be handed to something else, with defer.

    A call with no key goes to the converted model or scope that is running, and, as PyTorch's own
    functions do, to a function mode or a subclass of Tensor. A call on an fx proxy goes to the
    proxy, with or without a key.
    """
    if key is None:
        return eager.has_torch_function(x) or _draw.has_unseen_scope()
    return not isinstance(x, Tensor) and eager.has_torch_function(x)


def defer(
    function: Callable[..., Tensor], key: AnyKey, placement: Placement, *args: Any, **kwargs: Any
) -> Tensor:
    if key is not None:
        kwargs["key"] = key
    if eager.has_torch_function(args[0]):
        return handle_torch_function(function, args[:1], *args, **kwargs, **placement)  # type: ignore[no-any-return]
    return _draw.thread.scope.take_over(function, args, {**kwargs, **placement})  # type: ignore[no-any-return]


def _drop(
    run: Callable[..., Tensor],
    x: Tensor,
    p: float,
    key: AnyKey,
    placement: Placement,
    inplace: bool = False,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """Makes the call's Draw, and hands it to `run`, which is _ops.dropout or a variant of that."""
    if type(x) is not Tensor:
        _variants.require_tensor(x)
    if x.is_nested:
        if placement:
            raise TypeError("a nested tensor takes no placement or channel dropout: use values()")
        y = _containers.on_nested(lambda values: _drop(run, values, p, key, {}), x)
        return x.copy_(y) if inplace else y
    # Compiled code skips this check: the compiler takes no sparse tensor anyway, and refuses to
    # read a tensor's layout in the backward of an autograd.Function.
    if not is_dynamo_compiling() and x.layout is not torch.strided:
        raise RuntimeError(f"isodrop needs a dense tensor, not {x.layout}: use to_dense()")
    if len(shape := x.shape) > MAX_RANK:
        raise ValueError(f"isodrop takes at most {MAX_RANK} axes: flatten some of the {x.ndim}")
    members = None
    if key is None and eager.in_transform():
        # An empty random tensor shows vmap's `randomness`: with "error" this call raises, with
        # "different" the tensor is batched, and with "same" it is not. See _ops._Transformed.
        members = torch.randint(1, (0,), device="cpu")
    p = float(p)  # a tensor could change before backward
    return run(x, bias, residual, _draw.resolve(x, shape, p, key, placement), p, inplace, members)


def _by_channel(x: Tensor, channel_axis: int, placement: Placement) -> Placement:
    """Adds every axis after the channels to the shared ones."""
    if x.ndim <= channel_axis:
        raise ValueError("input: channel dropout needs a channel axis, after any batch axis")
    shared = TensorPlace([1] * x.ndim, placement.get("shared_axes", ())).shared
    axes = [axis for axis in range(x.ndim) if axis > channel_axis or shared >> axis & 1]
    return {**placement, "shared_axes": axes}


class _Dropout(Protocol):
    def __call__(
        self,
        input: Tensor,
        p: float = 0.5,
        training: bool = ...,
        inplace: bool = False,
        *,
        key: AnyKey = None,
        **placement: Unpack[Placement],
    ) -> Tensor: ...


def _kind(name: str, doc: str, channel_axis: Callable[[int], int] | None = None) -> _Dropout:
    """Makes one of the public dropout functions.

    For one that drops whole channels, channel_axis gives the channel axis from the input's rank.
    """
    is_alpha = "alpha" in name
    run = _variants.alpha_dropout if is_alpha else _ops.dropout

    def function(
        input: Tensor,
        p: float = 0.5,
        training: bool = not is_alpha,
        inplace: bool = False,
        *,
        key: AnyKey = None,
        **placement: Unpack[Placement],
    ) -> Tensor:
        is_common = not (placement or channel_axis or is_dynamo_compiling()) and type(p) is float
        if is_common and training is True and 0 < p <= 1 and (draw := _draw.at_once(input, p, key)):
            return run(input, None, None, draw, p, inplace)
        if is_taken_over(input, key):
            return defer(function, key, placement, input, p=p, training=training, inplace=inplace)
        if not _drops(p, training):
            return input
        if channel_axis is not None:
            placement = _by_channel(input, channel_axis(input.ndim), placement)
        return _drop(run, input, p, key, placement, inplace)

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _channel_of_1d(rank: int) -> int:
    if rank not in (2, 3):
        raise ValueError(f"input: dropout1d takes (N, C, L) or (C, L), not {rank} axes")
    return rank - 2


dropout = _kind("dropout", "Drops a share p of the elements to +0, and scales the rest to match.")
dropout1d = _kind("dropout1d", "Drops whole channels of (N, C, L) or (C, L).", _channel_of_1d)
dropout2d = _kind("dropout2d", "Drops whole channels of (N, C, H, W) or (N, C, L).", lambda _: 1)
dropout3d = _kind(
    "dropout3d", "Drops whole channels of (N, C, D, H, W) or (C, D, H, W).", lambda n: int(n == 5)
)
alpha_dropout = _kind("alpha_dropout", "Dropout for SELU, which keeps mean 0 and variance 1.")
feature_alpha_dropout = _kind(
    "feature_alpha_dropout", "alpha_dropout of whole channels of (N, C, ...).", lambda _: 1
)


def bias_dropout_add(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    p: float = 0.5,
    training: bool = True,
    *,
    key: AnyKey = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """dropout(x + bias) + residual in one kernel. Backward computes the mask again.

    bias and residual may each be None. If the three have different types, as under autocast, the
    result has the widest. The key and the placement are those of this module's other functions: see
    help(isodrop.torch.functional).

    Raises ValueError for a p outside [0, 1], and for a bias or residual that does not broadcast to
    the shape of x.
    """
    if is_taken_over(x, key):
        return defer(bias_dropout_add, key, placement, x, bias, residual, p=p, training=training)
    drops = _drops(p, training)
    is_fused = drops and not getattr(x, "is_nested", False)
    x, bias, residual = _variants.promoted(x, bias, residual, is_fused)
    if is_fused:
        return _drop(_ops.dropout, x, p, key, placement, False, bias, residual)
    y = x if bias is None else x + bias
    y = _drop(_ops.dropout, y, p, key, placement) if drops else y
    return y if residual is None else y + residual


def mask(
    shape: Sequence[int],
    p: float,
    *,
    key: AnyKey = None,
    device: torch.device | str | None = None,
    **placement: Unpack[Placement],
) -> Tensor:
    """A bool tensor of this shape: True where dropout keeps, given the same p, key and placement.

    With no key, each call gives a new mask, as dropout does. Raises ValueError for a p outside
    [0, 1], and for more than 8 axes.
    """
    _drops(p, True)
    if is_taken_over(shape, key):
        return defer(mask, key, placement, shape, p, device=device)
    ones = torch.ones((), dtype=torch.bfloat16, device=device)
    ones = ones.expand(TensorPlace.integers("shape", shape))
    return _drop(_ops.dropout, ones, p, key, placement) != 0


def refuse_script() -> None:
    raise RuntimeError("torch.jit.script cannot compile isodrop: use torch.compile or torch.export")


for _name in __all__:
    globals()[_name].__prepare_scriptable__ = refuse_script
