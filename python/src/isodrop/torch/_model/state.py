"""What a converted model remembers: a Site for each module, and one Run with the current Batch."""

import functools
import secrets
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from ... import _torch_private as private
from . import formula

# For each (device, number of samples, period), a tensor that CUDA graphs read.
GraphInputs: TypeAlias = dict[tuple[torch.device, int, int], Tensor]


class Batch:
    """The arguments of one set_batch, and how often each module has drawn since.

    No tensor that it hands out is written again, as backward may follow a later set_batch.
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
        self._packed: dict[tuple[torch.device, int], Tensor] = {}
        self._ids: dict[tuple[torch.device, int, int], Tensor] = {}

    def packed(self, device: torch.device, period: int) -> Tensor:
        """The key (0, step, 0), then samples * period. A period of 0 stands for no batch axis."""
        packed = self._packed.get((device, period))
        if packed is None:
            with private.unobserved(), torch.inference_mode(False):
                head = torch.tensor([0, self.step, 0], device="cpu")
                ids = self.samples * period if period else head[:1]
                packed = torch.cat([head.to(ids.device, non_blocking=True), ids])
                packed = packed.to(device, non_blocking=device.type != "cpu")
                if packed.is_cuda:
                    first_only(device, len(packed))  # it cannot be made during a capture
                    if (device, self.size, period) in self.graph_inputs:
                        self.graph_inputs[device, self.size, period].copy_(packed)
                    else:
                        self.graph_inputs[device, self.size, period] = packed.clone()
            self._packed[device, period] = packed
        return packed

    def ids(self, device: torch.device, period: int, fold: int) -> Tensor:
        """The id of each row of a tensor that has fold rows for every sample."""
        ids = self._ids.get((device, period, fold))
        if ids is None:
            with private.unobserved():
                ids = unfold(self.packed(device, period)[3:], fold)
            ids._isodrop_constant = True  # type: ignore[attr-defined]
            self._ids[device, period, fold] = ids
        return ids

    def refresh_graph_inputs(self) -> None:
        for device, size, period in list(self.graph_inputs):
            if size == self.size:
                self.packed(device, period)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "graph_inputs": {}, "_packed": {}, "_ids": {}}


def is_capturing() -> bool:
    """Whether a CUDA graph is recording this thread's work."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


@functools.cache
def first_only(device: torch.device, length: int) -> Tensor:
    """1, 0, 0, ... Adding a multiple of it copies a key and sets its seed in one kernel."""
    return torch.eye(1, length, dtype=torch.int64, device=device)[0]


def unfold(ids: Tensor, fold: int) -> Tensor:
    if fold == 1:
        return ids
    return (ids[:, None] + torch.arange(fold, device=ids.device)).flatten()


class Run:
    """What the modules of one call of convert share."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.batch: Batch | None = None
        self.tensor_parallel = False
        # During an audit, it is shown each tensor that is dropped from, and its batch axis.
        self.witness: Callable[[Site, Tensor, int], None] | None = None


class Site:
    """A module's place in its model."""

    def __init__(self, run: Run, name: str, batch_axis: int | None) -> None:
        self.run = run
        self.name = name
        self.batch_axis = batch_axis
        self.is_root = not name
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
