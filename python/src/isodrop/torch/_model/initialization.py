"""initializing: random fills of parameters take their numbers from names and coordinates."""

import contextlib
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ... import _dtensor, _operations
from ... import _torch_private as private
from ..._keys import Key, unsigned
from . import formula
from .auditing import is_random
from .slices import Slices, memory_of
from .state import join, named_modules, site_of

aten = torch.ops.aten


@contextlib.contextmanager
def initializing(model: nn.Module, seed: int | None = None) -> Iterator[None]:
    """Within it, a random fill of the model's parameters or buffers is the same on any device and
    under any sharding. It depends on the seed, the tensor's name and how many fills it had before.

    It takes over uniform_, normal_ and torch.nn.init; any other random operation is an error. The
    seed is that of convert unless given.
    """
    if seed is not None:
        seed = unsigned("seed", seed)
    elif not any(site_of(module) for _, module in named_modules(model)):
        raise ValueError("model: it is not converted. Call convert first, or give a seed")
    fills, outer = _Fills(model, seed), _thread.fills
    _thread.fills = fills
    try:
        private.hook_trunc_normal(_trunc_normal)
        with fills:
            yield
    finally:
        _thread.fills = outer


class _Thread(threading.local):
    fills: "_Fills | None" = None


_thread = _Thread()


def _trunc_normal(tensor: Tensor, mean: float, std: float, a: float, b: float) -> bool:
    """PyTorch's samples by rejection, and timm's uses an erfinv that differs between devices."""
    fills = _thread.fills
    if fills is None or tensor.is_meta:
        return False
    with private.unobserved():
        numbers = {"mean": float(mean), "std": float(std), "lo": float(a), "hi": float(b)}
        fills.fill("trunc_normal_", _operations.truncated_normal, tensor, numbers)
    torch.autograd.graph.increment_version(tensor)
    return True


class _Fills(private.TorchDispatchMode):
    def __init__(self, model: nn.Module, seed: int | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.model, self.seed = model, seed
        self.counts: Counter[int] = Counter()
        self.slices = Slices()
        # For each storage, the tensors in it and their first seeds.
        self.tensors: defaultdict[object, list[tuple[Tensor, int]]] = defaultdict(list)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_meta(args, kwargs):
            return func(*args, **kwargs)
        if func.is_view and _dtensor.is_dtensor(args[0]):
            return self.slices.view(func, *args, **kwargs)
        if not is_random(func, args, kwargs):
            with self.slices.writing(private.written_by(func, args, kwargs)):
                return func(*args, **kwargs)
        given = private.arguments_of(func, args, kwargs)
        if func is aten.uniform_.default:
            numbers = {"lo": given["from"], "hi": given["to"]}
            return self.fill("uniform_", _operations.uniform, args[0], numbers)
        if func is aten.normal_.default:
            parts = 2 if args[0].is_complex() else 1  # they share the variance
            numbers = {"mean": given["mean"], "std": given["std"] / math.sqrt(parts)}
            return self.fill("normal_", _operations.normal, args[0], numbers)
        owner = private.tensor_being_initialized()
        if func is aten.randperm.default and owner is not None:  # sparse_ picks its zeros
            key = self._next_key("sparse_", owner)[0]
            order = _operations.uniform(key, args[0], dtype="float64").argsort(kind="stable")
            return torch.from_numpy(order).to(kwargs.get("device"))
        raise RuntimeError(
            f"initializing cannot take over {func}. Fill parameters in place, with uniform_, "
            "normal_ or torch.nn.init, and do other random work outside of it"
        )

    def fill(
        self, name: str, draw: Callable[..., Any], tensor: Tensor, numbers: dict[str, float]
    ) -> Tensor:
        owner = private.tensor_being_initialized()  # orthogonal_ fills a matrix of its own
        key, whole = self._next_key(name, self.slices.source_of(tensor) if owner is None else owner)
        out = tensor
        if _dtensor.is_dtensor(whole) and not _dtensor.is_dtensor(tensor):
            if not tensor.is_set_to(private.local_tensor(whole)):
                raise RuntimeError(
                    f"initializing cannot place this {name} of a part of a local shard. Fill the "
                    "DTensor itself"
                )
            out = whole
        out = out.detach()
        with self.slices.writing([out]):
            draw(key, out=torch.view_as_real(out) if out.is_complex() else out, **numbers)
        return tensor

    def _next_key(self, operation: str, tensor: Tensor) -> tuple[Key, Tensor]:
        found = self._find(tensor)
        if found is None:  # to_empty and sharding replace the parameters
            self._survey()
            found = self._find(tensor)
        if found is None:
            raise RuntimeError(
                f"initializing cannot take over this {operation}: its tensor, of shape "
                f"{tuple(tensor.shape)}, is not a parameter or buffer of the model, nor a view of "
                "one. Build the model first, then fill its parameters in place"
            )
        whole, first_seed = found
        self.counts[first_seed] += 1
        return Key((first_seed + self.counts[first_seed] - 1) % 2**64), whole

    def _find(self, tensor: Tensor) -> tuple[Tensor, int] | None:
        """Parameters may lie side by side in one storage. Of tied ones, the first counts."""
        local = private.local_tensor(tensor)
        memory = local.untyped_storage()
        for whole, first_seed in self.tensors[memory]:
            part = private.local_tensor(whole)
            if part.untyped_storage() is memory and _holds(part, local):
                return whole, first_seed
        return None

    def _survey(self) -> None:
        self.tensors.clear()
        places: dict[str, tuple[int | None, str]] = {}
        for path, module in named_modules(self.model):
            site = site_of(module)
            parent, _, label = path.rpartition(".")
            seed: int | None
            if site is not None:
                seed, name = places[path] = site.run.seed, site.name
            else:  # added after convert
                seed, name = places.get(parent, (None, ""))
                seed, name = places[path] = seed, join(name, label)
            seed = seed if self.seed is None else self.seed
            tensors = [
                *module.named_parameters(recurse=False),
                *module.named_buffers(recurse=False),
            ]
            for label, tensor in tensors:
                if seed is not None and not nn.parameter.is_lazy(tensor):
                    first_seed = formula.first_seed("fill", seed, join(name, label))
                    self.tensors[memory_of(tensor)].append((tensor, first_seed))


def _span(tensor: Tensor) -> tuple[int, int]:
    """The first byte in its storage, and the one after the last."""
    first = int(tensor.storage_offset())
    last = first + sum(
        (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return first * tensor.element_size(), (last + 1) * tensor.element_size()


def _holds(whole: Tensor, part: Tensor) -> bool:
    return (
        part.numel() == 0 or _span(whole)[0] <= _span(part)[0] < _span(part)[1] <= _span(whole)[1]
    )


def _is_meta(args: Any, kwargs: dict[str, Any]) -> bool:
    device = args[0].device if args and isinstance(args[0], Tensor) else None
    return (kwargs.get("device") or device) == torch.device("meta")
