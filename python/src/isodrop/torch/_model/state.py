"""What a converted model remembers: a Site for each module, and one Run with the current Batch."""

import secrets
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

import torch
from torch import Tensor, nn

from ..._compat import converting, eager
from ..._libraries.pytorch import stream_of_device
from . import formula

_MOST_READY = 1024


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

    def __init__(self, step: int, samples: Tensor, earlier_draws: Mapping[str, int]) -> None:
        self.step = step
        self.samples = samples
        self.size = len(samples)
        self.earlier_draws = earlier_draws
        self.draws: dict[str, int] = {}
        self.captured_draws: dict[str, int] = {}
        # For each (device, number of samples, period), a tensor that CUDA graphs read.
        self.graph_inputs: dict[tuple[torch.device, int, int], Tensor] = {}
        self.calls_without_gradients: dict[Site, list[Call]] = {}
        # For those modules, the call whose inputs their latest one had again, with gradients.
        self.repeated: dict[Site, Call | None] = {}
        # For each kind of tensor that was dropped from, its Draw without the seed and the step.
        self.ready: dict[object, tuple[Tensor | None, Sequence[int]]] = {}
        self._packed: dict[tuple[torch.device, int | None, int], Tensor] = {}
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
            with eager.unobserved(), torch.inference_mode(False):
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

    def follow(self, last: "Batch") -> None:
        """Keeps what the batch before has made ready, and brings the graphs' inputs up to date."""
        samples, self.graph_inputs = self.samples, last.graph_inputs
        is_alike = samples.is_cpu and last.samples.is_cpu and samples.equal(last.samples)
        if is_alike and len(last.ready) < _MOST_READY:
            self.ready = last.ready
        for (device, size, period), graph_input in self.graph_inputs.items():
            if size == self.size:
                with eager.unobserved():
                    if is_alike:
                        graph_input[0, 1].fill_(self.step)
                    else:
                        graph_input.copy_(self.packed(device, period))
                    if stream_of_device(device):
                        graph_input.record_stream(torch.cuda.current_stream(device))


class Run:
    """What the modules of one call of convert share."""

    # Pickles of version 1.1 lack the attributes that have defaults, here and in Site.
    has_seed = True
    """Whether the user gave the seed."""

    def __init__(self, seed: int | None) -> None:
        self.seed, self.has_seed = seed or 0, seed is not None
        self.batch: Batch | None = None
        self.tensor_parallel = False
        # Whether the model does something that only a function mode handles rightly: see scope.py.
        self.needs_mode = False
        # During an audit, it is shown each tensor that is dropped from, and its batch axis.
        self.witness: Callable[[Site, Tensor, int], None] | None = None

    # A copy that kept the batch would train on that step for ever, unless it got a set_batch.
    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "batch": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"needs_mode": state["tensor_parallel"], **state}, batch=None)


class Site:
    """A module's place in its model."""

    is_renamed = False
    """Whether the user gave its name."""
    is_added = False
    """Whether it was added after convert."""
    is_enclosed = False
    """Whether it was added within a module that has a Scope, in whose name it then draws."""
    is_trusted = False
    """Whether a pass has shown that the dispatch key sees its random calls: see scope.py."""
    shares: Run | None = None
    """Its Run, if the module needs no Scope of its own within another module of that Run."""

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
        with eager.unobserved():
            self.handle = torch.tensor([number], device="cpu")
        _sites[number] = self

    def __getstate__(self) -> dict[str, Any]:
        transient = "handle", "is_trusted", "shares"
        return {name: value for name, value in vars(self).items() if name not in transient}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def refuse_backward(self) -> NoReturn:
        raise RuntimeError(
            f"{self} is run within backward, and isodrop cannot tell which forward pass that "
            "repeats. Recompute with torch.utils.checkpoint"
        )

    def __str__(self) -> str:
        return f"module '{self.name}'" if self.name else "the model"


class Running(Protocol):
    """The forward of a module, in whose name a call draws."""

    site: Site
    batch_axis: int | None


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


def sites_in(model: nn.Module) -> dict[nn.Module, Site | None]:
    """For each module, parents first. Module.modules would take a millisecond of each step."""
    sites, modules, children = {model: site_of(model)}, [model], converting.submodules
    for module in modules:
        for child in children(module).values():
            if child is not None and child not in sites:
                sites[child] = child.__dict__.get("_isodrop")
                modules.append(child)
    return sites


def named_modules(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """As Module.named_modules, but as if no wrapper for compiling or parallelism were there."""
    seen: set[int] = set()
    pending = [("", model)]
    while pending:
        name, module = pending.pop()
        module = converting.unwrapped(module)
        if id(module) not in seen:
            seen.add(id(module))
            yield name, module
            children = reversed(list(module.named_children()))
            pending += [(join(name, label), child) for label, child in children]


def join(parent: str, child: str) -> str:
    return f"{parent}.{child}" if parent else child
