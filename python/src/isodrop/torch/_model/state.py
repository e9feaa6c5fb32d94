"""What a converted model remembers: a Site for each module, and one Run with the current Batch."""

import secrets
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn

from ... import _torch_private as private
from ..._pytorch import stream_of_device
from . import formula

# For each (device, number of samples, period), a tensor that CUDA graphs read.
GraphInputs: TypeAlias = dict[tuple[torch.device, int, int], Tensor]


class Call(NamedTuple):
    """A call of a module without gradients."""

    inputs: list[tuple[torch.Size, Tensor]]
    """The shape of each tensor, and some of its elements."""
    draws: dict[str, int]
    """Batch.draws before it."""


class Batch:
    """The arguments of one set_batch, and how often each module has drawn since.

    No tensor that it hands out is written again, as backward may follow a later set_batch. Each
    stream of a GPU gets tensors of its own, since it could read those of another before they are
    written.
    """

    def __init__(
        self,
        step: int,
        samples: Tensor,
        earlier_draws: Mapping[str, int],
        graph_inputs: GraphInputs,
    ) -> None:
        self.step = step
        self.samples = samples
        self.size = len(samples)
        self.earlier_draws = earlier_draws
        self.draws: dict[str, int] = {}
        self.captured_draws: dict[str, int] = {}
        self.graph_inputs = graph_inputs
        self.calls_without_gradients: dict[Site, list[Call]] = {}
        # For those modules, the call whose inputs their latest one had again, with gradients.
        self.repeated: dict[Site, Call | None] = {}
        self._packed: dict[tuple[torch.device, int | None, int], Tensor] = {}
        self._ids: dict[tuple[torch.device, int | None, int, int], Tensor] = {}
        if samples.is_cuda:
            self._samples_written = torch.cuda.current_stream(samples.device).record_event()

    def _samples_on_this_stream(self) -> Tensor:
        if self.samples.is_cuda:
            stream = torch.cuda.current_stream(self.samples.device)
            stream.wait_event(self._samples_written)
            self.samples.record_stream(stream)
        return self.samples

    def packed(self, device: torch.device, period: int) -> Tensor:
        """Two rows. The first is the key (0, step, 0), and then samples * period. The second is
        1, 0, 0, ..., so that one addition copies the first and sets its seed.

        A period of 0 stands for no batch axis.
        """
        place = device, stream_of_device(device), period
        packed = self._packed.get(place)
        if packed is None:
            with private.unobserved(), torch.inference_mode(False):
                head = torch.tensor([0, self.step, 0], device="cpu")
                ids = self._samples_on_this_stream() * period if period else head[:1]
                packed = ids.new_zeros((2, 3 + len(ids)))
                torch.cat([head.to(ids.device, non_blocking=True), ids], out=packed[0])
                packed[1, 0].fill_(1)
                packed = packed.to(device, non_blocking=device.type != "cpu")
                if packed.is_cuda and (device, self.size, period) not in self.graph_inputs:
                    self.graph_inputs[device, self.size, period] = packed.clone()
            self._packed[place] = packed
        return packed

    def ids(self, device: torch.device, period: int, fold: int) -> Tensor:
        """The id of each row of a tensor that has fold rows for every sample."""
        place = device, stream_of_device(device), period, fold
        ids = self._ids.get(place)
        if ids is None:
            with private.unobserved():
                ids = unfold(self.packed(device, period)[0, 3:], fold)
            ids._isodrop_constant = True  # type: ignore[attr-defined]
            self._ids[place] = ids
        return ids

    def refresh_graph_inputs(self) -> None:
        for (device, size, period), graph_input in self.graph_inputs.items():
            if size == self.size:
                with private.unobserved():
                    graph_input.copy_(self.packed(device, period))
                    graph_input.record_stream(torch.cuda.current_stream(device))


def is_capturing() -> bool:
    """Whether a CUDA graph is recording this thread's work."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


def unfold(ids: Tensor, fold: int) -> Tensor:
    if fold == 1:
        return ids
    return (ids[:, None] + torch.arange(fold, device=ids.device)).flatten()


class Run:
    """What the modules of one call of convert share."""

    # Pickles of version 1.1 lack this attribute, and the three of Site below.
    has_seed = True
    """Whether the user gave the seed."""

    def __init__(self, seed: int | None) -> None:
        self.seed, self.has_seed = seed or 0, seed is not None
        self.batch: Batch | None = None
        self.tensor_parallel = False
        # During an audit, it is shown each tensor that is dropped from, and its batch axis.
        self.witness: Callable[[Site, Tensor, int], None] | None = None

    # A copy that kept the batch would train on that step for ever, unless it got a set_batch.
    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "batch": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, batch=None)


class Site:
    """A module's place in its model."""

    is_renamed = False
    """Whether the user gave its name."""
    is_added = False
    """Whether it was added after convert."""
    is_enclosed = False
    """Whether it was added within a module that has a Scope, in whose name it then draws."""

    def __init__(self, run: Run, name: str, batch_axis: int | None, is_root: bool = False) -> None:
        self.run = run
        self.name = name
        self.batch_axis = batch_axis
        self.is_root = is_root
        self.first_seed = formula.first_seed("mask", run.seed, name)
        # Whether its plain tensors were shards under tensor parallelism; None until it has drawn.
        self.met_shards: bool | None = None
        self._register()

    def _register(self) -> None:
        # Compiled code names its site in a tensor, so that equal layers share one compilation.
        number = secrets.randbits(63)  # so that no other process mistakes it for one of its own
        with private.unobserved():
            self.handle = torch.tensor([number], device="cpu")
        _sites[number] = self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "handle"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def __str__(self) -> str:
        return f"module '{self.name}'" if self.name else "the model"


_sites: weakref.WeakValueDictionary[int, Site] = weakref.WeakValueDictionary()


def site_with(handle: Tensor) -> Site:
    site = _sites.get(int(handle))
    if site is None:
        raise RuntimeError(
            "this graph was traced from a converted model in training mode, and runs only while "
            "that model exists. Call model.eval() before exporting it"
        )
    return site


def site_of(module: nn.Module) -> Site | None:
    return vars(module).get("_isodrop")


def modules_in(model: nn.Module) -> list[nn.Module]:
    """As Module.modules, which would take a millisecond of each step. Parents come first."""
    modules, seen = [model], {id(model), id(None)}
    for module in modules:
        for child in private.submodules(module).values():
            if id(child) not in seen:
                seen.add(id(child))
                modules.append(child)  # type: ignore[arg-type]
    return modules


def named_modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """As Module.named_modules, but as if no wrapper for compiling or parallelism were there."""
    seen: set[int] = set()
    pending = [("", model)]
    while pending:
        name, module = pending.pop()
        module = private.unwrapped(module)
        if id(module) not in seen:
            seen.add(id(module))
            yield name, module
            children = reversed(list(module.named_children()))
            pending += [(join(name, label), child) for label, child in children]


def join(parent: str, child: str) -> str:
    return f"{parent}.{child}" if parent else child
