"""initializing: random fills of parameters take their numbers from names and coordinates."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from ... import _operations
from ..._compat import SUPPORTED, converting, distributed, eager, filling
from ..._keys import Key, unsigned
from ..._libraries.dtensor import is_dtensor
from .._draw import thread
from . import generators, noise, slices, twins
from .owners import Owner, Owners
from .rules import FILLS
from .slices import memory_of
from .state import Noise, named_modules, site_of

aten = torch.ops.aten


@contextlib.contextmanager
def initializing(model: nn.Module, seed: int | None = None) -> Iterator[None]:
    """A context in which random fills of the model are the same on any device and any sharding.

    It takes over uniform_, normal_, torch.nn.init and timm's trunc_normal_. The values of a
    parameter or buffer then depend only on the seed, its name, and how often it was filled before
    in this context. It is for a model that starts on the meta device, or of which each rank fills a
    part; for any other, a scope around the constructor is simpler.

    The seed is that of convert unless given; with neither, it raises ValueError. It raises
    RuntimeError for any other random operation, also of NumPy's or random's global generator, for a
    fill of a tensor that is not the model's or of FSDP1's flat shards, for a random fill of a
    LoRA's zero matrix, and on exit if nothing was filled.
    """
    if seed is not None:
        seed = unsigned("seed", seed)
    elif not any(site_of(module) for _, module in named_modules(model)):
        raise ValueError("model: it is not converted. Call convert first, or give a seed")
    fills, outer = _Fills(model, seed), thread.fills
    try:
        thread.fills = fills
        with filling.trunc_normal_hooked(trunc_normal), fills:
            yield
    finally:
        thread.fills = outer
    fills.check_outcome()


def trunc_normal(tensor: Tensor, mean: float, std: float, a: float, b: float) -> bool:
    """Replaces trunc_normal_ within initializing or a scope. Returns whether it filled the tensor.

    Taking over the random calls within trunc_normal_ would not be enough: PyTorch's samples by
    rejection, and timm's uses erfinv, whose results differ between devices.
    """
    fills, scope = thread.fills, thread.scope
    numbers = {"mean": float(mean), "std": float(std), "lo": float(a), "hi": float(b)}
    if tensor.is_meta or not (fills or (scope and scope.is_open())):
        return False
    if fills is None:
        with torch.no_grad():
            source = Noise(scope, scope.batch_axis)
            noise.drawn(source, tensor, "truncated_normal", *numbers.values(), inplace=True)
        return True
    with eager.unobserved():
        fills.fill("trunc_normal_", _operations.truncated_normal, tensor, numbers)
    torch.autograd.graph.increment_version(tensor)
    return True


class _Fills(converting.TorchDispatchMode):
    def __init__(self, model: nn.Module, seed: int | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.model, self.owners = model, Owners(model, seed)
        self.counts: Counter[int] = Counter()
        self.slices = slices.Slices()
        self.written: WeakSet[torch.UntypedStorage] = WeakSet()
        self.foreign_generators = generators.foreign_states()
        self.zeros_of_adapters: list[Owner] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if generators.is_meta(args, kwargs):
            return func(*args, **kwargs)
        if func.is_view and is_dtensor(args[0]):
            return self.slices.view(func, *args, **kwargs)
        if func is aten.new_empty.default and filling.tensor_being_initialized() is not None:
            # orthogonal_ is making its scratch matrix. That must be a plain tensor, since what
            # orthogonal_ does with it fails on a DTensor.
            return func(distributed.local_tensor(args[0]), *args[1:], **kwargs)
        if not generators.is_random(func, args, kwargs):
            written = converting.written_by(func, args, kwargs)
            self._note_writes(written)
            with self.slices.writing(written):
                return slices.write(func, args, kwargs, written)
        if filling.in_own_trunc_normal():
            raise RuntimeError(
                "initializing cannot take over this trunc_normal_. Import timm before the context "
                f"begins, and use versions that isodrop supports: {SUPPORTED}, timm 1.0"
            )
        if func in FILLS:
            draw, numbers_of = FILLS[func]
            numbers = numbers_of(converting.arguments_of(func, args, kwargs))
            return self.fill(func.overloadpacket.__name__, draw, args[0], numbers)
        matrix = filling.tensor_being_initialized()
        if func is aten.randperm.default and matrix is not None:  # sparse_ picks its zeros
            key = self._next_key("sparse_", matrix)[0]
            order = _operations.uniform(key, args[0], dtype="float64").argsort(kind="stable")
            return torch.from_numpy(order).to(kwargs.get("device"))
        raise RuntimeError(
            f"initializing cannot take over {func}. Fill parameters in place, with uniform_, "
            "normal_ or torch.nn.init, and do other random work outside of it"
        )

    def fill(
        self, name: str, draw: Callable[..., Any], tensor: Tensor, numbers: dict[str, float]
    ) -> Tensor:
        # orthogonal_ fills a scratch matrix, which takes the key of the parameter that it is for.
        matrix = filling.tensor_being_initialized()
        source = self.slices.source_of(tensor if matrix is None else matrix)
        key, whole = self._next_key(name, source)
        out = tensor
        if matrix is None and is_dtensor(whole) and not is_dtensor(tensor):
            if not tensor.is_set_to(distributed.local_tensor(whole)):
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
        owner = self.owners.of(tensor, operation)
        if owner.run is not None:
            twins.note_fill(owner.run, owner.first_seed)
        count = self.counts[owner.first_seed]
        if not count and "lora_b" in owner.name.lower().split(".") and _is_zero(owner.tensor):
            self.zeros_of_adapters.append(owner)
        self.counts[owner.first_seed] += 1
        return Key((owner.first_seed + count) % 2**64), owner.tensor

    def _note_writes(self, tensors: list[Tensor]) -> None:
        if tensors:
            self._check_foreign_generators()
        dense = [tensor for tensor in tensors if tensor.layout == torch.strided]
        self.written.update(memory_of(self.slices.source_of(tensor)) for tensor in dense)

    def _check_foreign_generators(self) -> None:
        for name, state in generators.foreign_states().items():
            if state != self.foreign_generators[name] and not generators.was_just_seeded(name):
                raise RuntimeError(
                    f"initializing cannot take over the generator of {name}. Fill parameters with "
                    "uniform_, normal_ or torch.nn.init, and do other random work outside of it, "
                    "also that of other threads"
                )

    def check_outcome(self) -> None:
        self._check_foreign_generators()
        if spoilt := [owner for owner in self.zeros_of_adapters if not _is_zero(owner.tensor)]:
            for owner in spoilt:
                owner.tensor.detach().zero_()
            raise RuntimeError(
                f"{spoilt[0].name} was filled at random, but a LoRA needs its zeros, or it changes "
                "the model before training. It is 0 again. Fill each LoRA layer by its own "
                "rule: in PEFT, layer.reset_lora_parameters('default', True)"
            )
        memories = [] if self.counts else self.owners.memories()
        if memories and not any(memory in self.written for memory in memories):
            raise RuntimeError(
                "initializing filled nothing, so the weights are not those of its seed. A model on "
                "the meta device needs to_empty first. Transformers skips whatever it has loaded "
                "or filled before: build the model on the meta device, or fill a new head with "
                "reset_parameters()"
            )


def _is_zero(tensor: Tensor) -> bool:
    """Whether all elements are 0. The NaNs with which unwritten.py marks new memory count as 0."""
    return not distributed.local_tensor(tensor).nan_to_num().any()
