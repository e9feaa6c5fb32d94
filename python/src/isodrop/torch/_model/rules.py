"""The rules for masks: dropout, attention, drop-path and layer-drop. noise.py has the others.

A rule gets the running Scope, and then the function's own arguments. It makes a Draw and computes
the function's result with it, or returns NotImplemented to leave the call to PyTorch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, Unpack

import torch
from torch import Tensor

from ... import _operations
from ..._compat import eager
from ..._keys import Placement
from ..._libraries.dtensor import is_dtensor
from .. import _attention, _context_parallel, _ops, _variants, functional
from .._attention import arguments
from .._draw import Draw
from . import frozen, local_shards, naming, placing, repeats, sequences, tokens, tracing
from .state import Running

aten = torch.ops.aten

Rule: TypeAlias = Callable[..., Any]

# A rule's key is the name of a function of torch.nn.functional, or any other function itself, or an
# operator that one of those calls.
RULES: dict[Any, Rule] = {}


def takes_over(*functions: Any) -> Callable[[Rule], Rule]:
    def enter(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return enter


def refuse_placement(scope: Running, given: Placement) -> NoReturn:
    raise TypeError(
        f"{scope.site} passes {', '.join(given)} to isodrop with no key, but a converted model "
        "places its masks itself. Give that call a key"
    )


# ---- Dropout


def _enter_dropout(name: str, builtin: str, by_channel: bool, rank: int = 0) -> None:
    """Registers the rules for one kind of dropout.

    name is its function in torch.nn.functional, and builtin that in torch, if any. rank is for
    dropout1d and dropout3d: the rank of a batch. They take an input with one axis less as one
    sample.
    """
    is_alpha = "alpha" in name
    run = _variants.alpha_dropout if is_alpha else _ops.dropout

    @takes_over(name, getattr(functional, name))
    def rule(
        scope: Running,
        input: Tensor,
        p: float = 0.5,
        training: bool = not is_alpha,
        inplace: bool = False,
        **given: Unpack[Placement],
    ) -> Any:
        if not training or not 0 < p <= 1:
            return input if p == 0 else NotImplemented
        if given:
            refuse_placement(scope, given)
        if not (is_alpha or by_channel or inplace):
            return repeats.dropout(scope, input, p)
        axis = scope.batch_axis
        if rank and input.dim() != rank:
            if input.dim() != rank - 1:
                raise ValueError(f"input: need {rank - 1} or {rank} axes, not {input.dim()}")
            axis = None if axis is None else 0
            output = placing.apply(scope, run, input.unsqueeze(0), p, axis, True).squeeze(0)
            return input.copy_(output) if inplace else output
        if by_channel and input.dim() < 2:
            raise ValueError("input: channel dropout needs a batch axis and a channel axis")
        # The axes after the channels share one number, so samples on such an axis would too.
        if by_channel and axis is not None and axis > 1:
            axis = 0
        return placing.apply(scope, run, input, p, axis, by_channel, inplace)

    if builtin:  # torch.dropout and its like name their arguments differently

        @takes_over(getattr(torch, builtin), getattr(aten, builtin).default)
        def out_of_place(scope: Running, input: Tensor, p: float, train: bool) -> Any:
            return rule(scope, input, p, train)

        @takes_over(getattr(torch, builtin + "_"), getattr(aten, builtin + "_").default)
        def in_place(scope: Running, input: Tensor, p: float, train: bool) -> Any:
            return rule(scope, input, p, train, True)


_enter_dropout("dropout", "dropout", by_channel=False)
_enter_dropout("dropout1d", "", by_channel=True, rank=3)
_enter_dropout("dropout2d", "feature_dropout", by_channel=True)
_enter_dropout("dropout3d", "", by_channel=True, rank=5)
_enter_dropout("alpha_dropout", "alpha_dropout", by_channel=False)
_enter_dropout("feature_alpha_dropout", "feature_alpha_dropout", by_channel=True)


@takes_over(functional.bias_dropout_add)
def _bias_dropout_add(
    scope: Running,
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
        refuse_placement(scope, given)
    x, bias, residual = _variants.promoted(x, bias, residual, True)
    return placing.apply(scope, _ops.dropout, x, p, scope.batch_axis, False, False, bias, residual)


# ---- Attention


@takes_over(
    eager.attention,
    _attention.scaled_dot_product_attention,
    aten.scaled_dot_product_attention.default,
)
def _attend(
    scope: Running,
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
    site, tensors, kind = scope.site, (query, key, value, attn_mask), None
    if 0 < dropout_p <= 1 and not given:
        kind = repeats.attention_kind(scope, tensors, dropout_p, is_causal, scale, enable_gqa)
        if kind and (found := naming.again(scope, kind)):
            draw, shortcut = found
            return shortcut(*tensors, draw)
    if _context_parallel.is_split(query):
        sequences.note_attention(query)
    if not 0 < dropout_p <= 1:
        return NotImplemented
    if given:
        refuse_placement(scope, given)
    if query.is_nested:
        raise TypeError(f"{site} attends over nested tensors with dropout: pad the batch")
    cut = local_shards.find(scope, query, True) if site.run.tensor_parallel else None
    has_batch = scope.batch_axis is not None
    # A query with fewer axes than the keys is shared by all samples, and has no rows to check.
    if query.dim() >= key.dim():
        tracing.before_draw(scope, query, 0 if has_batch else None)
    is_raised = not has_batch or query.dim() == 2 == key.dim()
    if is_raised:
        rank = max(query.dim(), key.dim())
        query, key, value = [t[(None,) * (rank + 1 - t.dim())] for t in (query, key, value)]
        cut = None if cut is None else cut._replace(axis=cut.axis + 1)
    options = attn_mask, dropout_p, is_causal, scale, enable_gqa
    problem = arguments.checked(query, key, value, *options)
    shape = problem.weights_shape
    if len(shape) > naming.MAX_RANK:
        raise ValueError(f"{site} has attention weights of shape {shape}: merge some axes")
    if has_batch and site.run.has_positions and (layout := tokens.layout_for(site)):
        output = tokens.attend(scope, layout, problem, cut)
    else:
        draw = naming.draw(scope, shape, query.device, problem.p, has_batch, len(shape), cut)
        if kind:
            repeats.keep_attention(scope, kind, tensors, problem, draw)
        output = _attention.attend(problem, draw)
    return output.squeeze(0) if is_raised else output


# ---- Drop-path and layer-drop


def _path_draw(scope: Running, out: Tensor, p: float) -> Draw | None:
    """The Draw for drop-path or layer-drop, or None if the shape of `out` is neither's.

    Drop-path has one number for each row, in a shape such as [B, 1, 1]. Layer-drop has one number
    for all samples, in the shape (). The Draw is for out.view(-1).
    """
    shape = out.shape
    axis = scope.batch_axis if shape else None
    if len(shape) == 1 or (axis is not None and axis >= len(shape)):
        return None
    if any([n != 1 for at, n in enumerate(shape) if at != axis]):  # noqa: C419 (for the compiler)
        return None
    rows = 1 if axis is None else shape[axis]
    if axis is not None:
        tokens.refuse_packed(scope.site, shape)
        tracing.before_draw(scope, out, axis, is_fill=True)
    return naming.draw(scope, (rows,), out.device, p, axis is not None, 1)


def _claimed(scope: Running, values: Tensor) -> Tensor:
    if scope.batch_axis is not None:
        tracing.claim(scope, values, scope.batch_axis)
    return values


@takes_over(Tensor.bernoulli_, aten.bernoulli_.float)
def _bernoulli(scope: Running, self: Any, p: Any = 0.5, *, generator: Any = None) -> Any:
    if generator is not None or isinstance(p, Tensor) or not 0 <= p <= 1:
        return NotImplemented
    if (kind := repeats.path_kind(scope, self)) and (found := naming.again(scope, kind)):
        _ops.overwrite(self.view(-1), None, None, found[0], "mask", (1.0 - p,))
        return self
    if (draw := _path_draw(scope, self, 1.0 - p)) is None:
        return NotImplemented
    if type(self) is Tensor and self.is_floating_point() and not self.requires_grad:
        if kind:
            naming.keep(scope, kind, draw)
        _ops.fill(self.view(-1), None, None, draw, "mask", (1.0 - p,), inplace=True)
        return _claimed(scope, self)
    kept = torch.empty(self.numel(), dtype=torch.bool, device=self.device)
    kept = _ops.fill(kept, None, None, draw, "mask", (1.0 - p,)).view(self.shape)
    if is_dtensor(self):
        mesh = self.device_mesh
        kept = type(self).from_local(kept, mesh).redistribute(mesh, self.placements)
    return _claimed(scope, self.copy_(kept))


def take_size(size: Sequence[Any], options: dict[str, Any]) -> Any:
    """For a function that takes its lengths one by one, as a list, or as the option size."""
    lengths = size[0] if len(size) == 1 and isinstance(size[0], list | tuple) else size
    return options.pop("size", lengths)


@takes_over(torch.rand)
def _rand(scope: Running, *size: Any, dtype: Any = None, device: Any = None, **more: Any) -> Any:
    shape = take_size(size, more)
    if more or (dtype is not None and dtype.is_complex):
        return NotImplemented
    out = torch.empty(shape, dtype=dtype, device=device)
    if (draw := _path_draw(scope, out, 0.0)) is None:
        return NotImplemented
    values = _ops.fill(out.view(-1), None, None, draw, "uniform", (0.0, 1.0)).view(out.shape)
    return frozen.guarded(_claimed(scope, values))


@takes_over(aten.rand.default)
def _rand_operator(scope: Running, size: Any, **options: Any) -> Any:
    """Unlike torch.rand, the operator also gets options that the caller left at their default."""
    if options.get("pin_memory") or options.get("layout") not in (None, torch.strided):
        return NotImplemented
    return _rand(scope, size, dtype=options.get("dtype"), device=options.get("device"))


# ---- Within initializing


def _normal_numbers(given: dict[str, Any]) -> dict[str, float]:
    # The real and the imaginary part each get half of the variance.
    parts = 2 if given["self"].is_complex() else 1
    return {"mean": given["mean"], "std": given["std"] / math.sqrt(parts)}


# For each operator that initializing takes over: isodrop's array function, and a function that
# turns the operator's named arguments into its keywords.
FILLS: dict[Any, tuple[Callable[..., Any], Callable[[dict[str, Any]], dict[str, float]]]] = {
    aten.uniform_.default: (_operations.uniform, lambda a: {"lo": a["from"], "hi": a["to"]}),
    aten.normal_.default: (_operations.normal, _normal_numbers),
}
