"""The rules for PyTorch's distributions, and for the layers that draw from one."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._compat import converting, distributed, eager
from .. import functional
from . import checks
from .noise import drawn, into, rule_for
from .rules import refuse_placement, take_size, takes_over
from .state import Noise, Running

_SAME_FORMAT = (None, torch.preserve_format)


def _without_gradient(values: Tensor, *inputs: Any) -> Tensor:
    """Makes the values behave as PyTorch's do: contiguous, and with a gradient of 0 for the inputs.

    Otherwise the inputs would get no gradient at all.
    """
    for tensor in inputs:
        if isinstance(tensor, Tensor) and tensor.requires_grad and torch.is_grad_enabled():
            values = torch.where(torch.zeros_like(tensor, dtype=torch.bool), tensor, values)
    return values.contiguous()


def _require(holds: Tensor, fault: str) -> None:
    eager.assert_on_device(distributed.local_tensor(holds).all(), fault)


def _new(size: Sequence[Any], options: dict[str, Any]) -> Tensor:
    lengths = take_size(size, options)
    return torch.empty(lengths, **options)


def _alike(input: Tensor, options: dict[str, Any]) -> tuple[Tensor, torch.dtype]:
    """For a function such as rand_like: a tensor that describes the result, and the result's type.

    The tensor is the input itself, unless the result needs another device or memory format, or one
    of the two is complex.
    """
    dtype, device = options.pop("dtype", None) or input.dtype, options.pop("device", None)
    has_other_device = device is not None and torch.device(device) != input.device
    is_complex = dtype.is_complex or input.is_complex()
    if has_other_device or is_complex or options.get("memory_format") not in _SAME_FORMAT:
        return torch.empty_like(input, dtype=dtype, device=device, **options), dtype
    return input, dtype


# ---- Uniform and normal values


def _enter_plain(function: str, method: str, name: str, *names: str) -> None:
    @rule_for(function)
    def new(noise: Noise, *size: Any, **options: Any) -> Tensor:
        return into(noise, _new(size, options), name, 0.0, 1.0)

    @rule_for(function + "_like")
    def like(noise: Noise, input: Tensor, **options: Any) -> Tensor:
        x, dtype = _alike(input, options)
        if x is input:
            return drawn(noise, x, name, 0.0, 1.0, dtype=dtype)
        return into(noise, x, name, 0.0, 1.0)

    @rule_for(method)
    def in_place(noise: Noise, self: Tensor, *numbers: float, **named: float) -> Tensor:
        given = {names[0]: 0.0, names[1]: 1.0, **dict(zip(names, numbers, strict=False)), **named}
        return drawn(noise, self, name, *[float(given[own]) for own in names], inplace=True)


_enter_plain("rand", "uniform_", "uniform", "from", "to")
_enter_plain("randn", "normal_", "normal", "mean", "std")


@rule_for("normal")
def _normal(noise: Noise, mean: Any, std: Any = 1.0, *size: Any, **options: Any) -> Tensor:
    tensors = [value for value in (mean, std) if isinstance(value, Tensor)]
    if size or "size" in options:
        return into(noise, _new(size, options), "normal", float(mean), float(std))
    if isinstance(std, Tensor):
        _require(std >= 0, "normal: a std is negative or NaN")
    elif not std >= 0:
        raise ValueError(f"normal: the std {std} is negative or NaN")
    shape = torch.broadcast_shapes(*[tensor.shape for tensor in tensors])
    whole = [tensor for tensor in tensors if tensor.shape == shape] or [tensors[0].expand(shape)]
    if whole[0].is_complex():
        values = into(noise, torch.empty_like(whole[0]), "normal", 0.0, 1.0)
    else:
        values = drawn(noise, whole[0], "normal", 0.0, 1.0, dtype=tensors[0].dtype)
    values = _without_gradient((values * std + mean).detach(), mean, std)
    return values.to(tensors[0].dtype)


@rule_for("log_normal_")
def _log_normal(noise: Noise, self: Tensor, mean: float = 1.0, std: float = 2.0) -> Tensor:
    return drawn(noise, self, "log_normal", float(mean), float(std), inplace=True)


@rule_for("exponential_")
def _exponential(noise: Noise, self: Tensor, lambd: float = 1.0) -> Tensor:
    if not lambd > 0:
        raise ValueError(f"exponential_: the rate {lambd} is not positive")
    return drawn(noise, self, "exponential", 1.0 / lambd, inplace=True)


@rule_for("geometric_")
def _geometric(noise: Noise, self: Tensor, p: float) -> Tensor:
    if not 0 < p < 1:
        raise ValueError(f"geometric_: {p} is outside (0, 1)")
    mean = -1.0 / math.log1p(-p)
    return self.copy_(drawn(noise, self, "exponential", mean, dtype=torch.float64).ceil())


@rule_for("cauchy_")
def _cauchy(noise: Noise, self: Tensor, median: float = 0.0, sigma: float = 1.0) -> Tensor:
    if not sigma > 0:
        raise ValueError(f"cauchy_: the sigma {sigma} is not positive")
    angles = drawn(noise, self, "uniform", -math.pi / 2, math.pi / 2, dtype=torch.float64)
    return self.copy_(angles.tan() * sigma + median)


# ---- Integers


def _last(dtype: torch.dtype, low: int, high: int | None) -> int:
    """The last integer of [low, high). Raises unless the type holds the whole range exactly.

    With no high, the range goes as far as the type holds consecutive integers.
    """
    if dtype.is_floating_point:
        most = round(2 / torch.finfo(dtype).eps)
        least = -most
    elif dtype == torch.bool:
        least, most = 0, 1
    else:
        least, most = torch.iinfo(dtype).min, min(torch.iinfo(dtype).max, 2**63 - 1)
    last = most if high is None else high - 1
    if not least <= low <= last <= most:
        raise ValueError(
            f"the range [{low}, {high}) is empty, or {dtype} lacks some of its integers"
        )
    return last


def _integers(noise: Noise, x: Tensor, dtype: torch.dtype, low: int, high: int | None) -> Tensor:
    """Integers in [low, high), as int64. The caller converts them to dtype."""
    return drawn(noise, x, "uniform_int_inclusive", low, _last(dtype, low, high), dtype=torch.int64)


def _range(numbers: Sequence[Any], options: dict[str, Any], names: tuple[str, str]) -> list[Any]:
    """[low, high] from the arguments (), (high) or (low, high), given by position or by name."""
    given = [*numbers, *[options.pop(name) for name in names if name in options]]
    ends = [0, None] if not given else [0, *given][-2:]
    return [int(end) if isinstance(end, Tensor) else end for end in ends]


@rule_for("randint")
def _randint(noise: Noise, *args: Any, **options: Any) -> Tensor:
    numbers, size = (args, ()) if "size" in options else (args[:-1], args[-1:])
    low, high = _range(numbers, options, ("low", "high"))
    out = _new(size, {**options, "dtype": options.get("dtype") or torch.int64})
    return _integers(noise, out, out.dtype, low, high).to(out.dtype)


@rule_for("randint_like")
def _randint_like(noise: Noise, input: Tensor, *numbers: Any, **options: Any) -> Tensor:
    low, high = _range(numbers, options, ("low", "high"))
    x, dtype = _alike(input, options)
    return _integers(noise, x, dtype, low, high).to(dtype)


@rule_for("random_")
def _random(noise: Noise, self: Tensor, *numbers: Any, **options: Any) -> Tensor:
    low, high = _range(numbers, options, ("from", "to"))
    return self.copy_(_integers(noise, self, self.dtype, low, high))


@rule_for("randperm")
def _randperm(noise: Noise, n: int, *, dtype: Any = None, **options: Any) -> Tensor:
    if dtype is not None and n:
        _last(dtype, 0, n)
    if noise.batch_axis is not None:
        checks.note_shared(noise)
    order = torch.empty(n, dtype=torch.int64, **options)
    return into(Noise(noise, None), order, "permutation").to(dtype or torch.int64)


# ---- Chances and counts


def kept(noise: Noise, like: Tensor, chance: Any) -> Tensor:
    """True with the given chance: where dropout with p = 1 - chance would keep the element."""
    if not isinstance(chance, Tensor):
        if not 0 <= chance <= 1:
            raise ValueError(f"bernoulli: the chance {chance} is outside [0, 1]")
        return drawn(noise, like, "mask", 1.0 - chance, dtype=torch.bool)
    _require((chance >= 0) & (chance <= 1), "bernoulli: a chance is outside [0, 1]")
    wide = chance.detach().to(like.device, torch.promote_types(chance.dtype, torch.float32))
    return drawn(noise, like, "uniform", 0.0, 1.0, dtype=torch.float32) >= 1 - wide


@rule_for("bernoulli")
def _bernoulli(noise: Noise, input: Tensor, p: Any = None) -> Tensor:
    return _without_gradient(kept(noise, input, input if p is None else p).to(input.dtype), input)


@rule_for("bernoulli_")
def _bernoulli_in_place(noise: Noise, self: Tensor, p: Any = 0.5) -> Tensor:
    return self.copy_(kept(noise, self, p))


@rule_for("native_dropout")
def _native_dropout(noise: Noise, input: Tensor, p: float, train: bool | None) -> Any:
    if not (p and train in (None, True)):
        return NotImplemented
    mask = kept(noise, input, 1 - p)
    return input * mask * (1 / (1 - p) if p < 1 else 0), mask


@takes_over(functional.mask)
def _mask(scope: Running, shape: Any, p: float, *, device: Any = None, **given: Any) -> Tensor:
    if given:
        refuse_placement(scope, given)  # type: ignore[arg-type]
    like = torch.empty(shape, dtype=torch.bool, device=device)
    return drawn(Noise(scope, scope.batch_axis), like, "mask", float(p), dtype=torch.bool)


def _counts(noise: Noise, name: str, first: Tensor, second: Tensor | None = None) -> Tensor:
    like = first if second is None or first.shape == second.shape else first + second
    scalars = (0.0,) if second is None else (0, 0.0)
    dtype = torch.promote_types(first.dtype, torch.float32)
    counts = drawn(noise, like, name, *scalars, dtype=dtype, parameters=(first, second))
    _require(counts >= 0, f"{name}: a parameter is outside its range")
    return _without_gradient(counts.to(first.dtype), first)


@rule_for("poisson")
def _poisson(noise: Noise, input: Tensor) -> Tensor:
    return _counts(noise, "poisson", input)


@rule_for("binomial")
def _binomial(noise: Noise, count: Tensor, prob: Tensor) -> Tensor:
    return _counts(noise, "binomial", count, prob)


# ---- Gamma values, from which torch.distributions makes beta, Dirichlet, chi2 and Student's t


def _gammas(noise: Noise, alpha: Tensor, dtype: torch.dtype) -> Tensor:
    """Gamma values. As in PyTorch, they are never subnormal, and an alpha of 0 is allowed."""
    shapes = alpha.detach().where(alpha != 0, torch.finfo(alpha.dtype).tiny)
    values = drawn(noise, alpha, "gamma", 1.0, 1.0, dtype=dtype, parameters=(shapes, None))
    return values.clamp_min(torch.finfo(dtype).tiny)


class _Reparameterized(torch.autograd.Function):
    """Passes gamma values through, and gives alpha the gradient that PyTorch's rsample gives it."""

    @staticmethod
    def forward(alpha: Tensor, values: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * converting.gamma_slope(*ctx.saved_tensors), None


@rule_for("_standard_gamma")
def _standard_gamma(noise: Noise, input: Tensor, _: None = None) -> Tensor:
    return _Reparameterized.apply(input, _gammas(noise, input, input.dtype))  # type: ignore[no-any-return]


@rule_for("_sample_dirichlet")
def _dirichlet(noise: Noise, input: Tensor, _: None = None) -> Tensor:
    """One Dirichlet value fills the last axis, so an input with one axis has no batch axis."""
    if input.dim() == 1 and noise.batch_axis is not None:
        checks.note_shared(noise)
    axis = noise.batch_axis if input.dim() > 1 else None
    values = _gammas(Noise(noise, axis, ends_in_features=True), input, torch.float64)
    limits = torch.finfo(input.dtype)
    shares = (values / values.sum(-1, keepdim=True)).to(input.dtype)
    return shares.clamp(limits.tiny, 1 - limits.eps / 2)


# ---- Layers


@rule_for("rrelu")
def _rrelu(
    noise: Noise, input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Any:
    if not training:
        return NotImplemented
    slopes = drawn(noise, input, "uniform", float(lower), float(upper))
    return (input * slopes.where(input <= 0, 1.0)).contiguous()


@rule_for("rrelu_")
def _rrelu_in_place(noise: Noise, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    result = _rrelu(noise, input, *args, **kwargs)
    return result if result is NotImplemented else input.copy_(result)


def _enter_pooling(name: str, axes: int) -> None:
    """Registers a rule for fractional pooling, whose inner rand no mode sees in compiled code."""

    @takes_over(name)
    def rule(scope: Running, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("_random_samples") is not None or len(args) > 4:
            return NotImplemented
        rows = input.shape[0] if input.dim() > axes + 1 else 1
        room = input.new_empty(rows, input.shape[-axes - 1], axes)
        shifts = drawn(Noise(scope, scope.batch_axis), room, "uniform", 0.0, 1.0)
        return getattr(torch.nn.functional, name)(
            input, *args, **kwargs | {"_random_samples": shifts}
        )


for _axes in (2, 3):
    _enter_pooling(f"fractional_max_pool{_axes}d", _axes)
    _enter_pooling(f"fractional_max_pool{_axes}d_with_indices", _axes)
