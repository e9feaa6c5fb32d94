"""What a converted model remembers: a Site for each module, and one Run with the current Batch."""

import secrets
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

import torch
from torch import Tensor, nn

from ..._compat import converting, eager
from ..._libraries.pytorch import stream_of_device
from . import formula
from .known_layers import NumpyUse
from .places import Rows

_MOST_READY = 1024

# What a copy of a Site works out, or learns, for itself.
_TRANSIENT = (
    "handle",
    "counters",
    "is_trusted",
    "shares",
    "is_checked",
    "checks_made",
    "fixed_lengths",
    "is_suspect",
)

# Each kind of draw has a count of its own. A lazy module fills its weights only in one pass.
MASKS, NOISE, LAZY_WEIGHTS = range(3)

# In place of a period, it asks a Batch for the sample of each token, and then the position of each.
TOKENS = -1


class Layout(NamedTuple):
    """Of a batch that has positions."""

    grid: Tensor
    """Of the shape [rows, length, 0]. Compiled code follows a tensor's lengths without guards."""
    is_packed: bool
    """Whether a row may hold several samples."""


class Picked(NamedTuple):
    """Tensors hold these rows of one that has `total` rows, grouped by sample."""

    rows: Tensor
    total: int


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
        positions: Tensor | None = None,
    ) -> None:
        self.step = step
        self.size = len(samples)
        self.layout: Layout | None = None
        self.tokens = samples[:0]
        if positions is not None:
            grid = torch.empty(*positions.shape, 0, device="cpu")
            self.layout = Layout(grid, samples.dim() == 2)
            by_token = samples if self.layout.is_packed else samples[:, None].expand_as(positions)
            self.tokens = torch.cat([by_token.flatten(), positions.flatten()])
        self.samples = samples if samples.dim() == 1 else samples.new_zeros(self.size)
        self.earlier_draws = earlier_draws
        self.watch: Any = None  # from the first graph of a compiled pass to its last
        self.draws: dict[str, int] = {}
        self.captured_draws: dict[str, int] = {}
        # For each (device, number of ids, period), a tensor that CUDA graphs read.
        self.graph_inputs: dict[tuple[torch.device, int, int], Tensor] = {}
        self.calls_without_gradients: dict[Site, list[Call]] = {}
        # For those modules, the call whose inputs their latest one had again, with gradients.
        self.repeated: dict[Site, Call | None] = {}
        # For each kind of tensor that was dropped from, what naming.keep has kept of its Draw.
        self.ready: dict[object, tuple[Tensor | None, Sequence[int], object]] = {}
        self._packed: dict[tuple[torch.device, int | None, int], Tensor] = {}
        if samples.is_cuda:
            self._samples_written = torch.cuda.current_stream(samples.device).record_event()

    def _on_this_stream(self, numbers: Tensor) -> Tensor:
        if numbers.is_cuda:
            stream = torch.cuda.current_stream(numbers.device)
            stream.wait_event(self._samples_written)
            numbers.record_stream(stream)
        return numbers

    def graph_slot(self, device: torch.device, period: int) -> tuple[torch.device, int, int]:
        return device, len(self.tokens) if period == TOKENS else self.size, period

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
                if period == TOKENS:
                    ids = self._on_this_stream(self.tokens)
                else:
                    ids = self._on_this_stream(self.samples) * period if period else head[:1]
                packed = ids.new_zeros((2, 3 + len(ids)))
                torch.cat([head.to(ids.device, non_blocking=True), ids], out=packed[0])
                packed[1, 0].fill_(1)
                packed = packed.to(device, non_blocking=device.type != "cpu")
                slot = self.graph_slot(device, period)
                if packed.is_cuda and slot not in self.graph_inputs:
                    self.graph_inputs[slot] = packed.clone()
            self._packed[place] = packed
        return packed

    def follow(self, last: "Batch") -> None:
        """Keeps what the batch before has made ready, and brings the graphs' inputs up to date."""
        samples, self.graph_inputs = self.samples, last.graph_inputs
        is_alike = samples.is_cpu and last.samples.is_cpu and samples.equal(last.samples)
        if is_alike and len(last.ready) < _MOST_READY:
            self.ready = last.ready
        for slot, graph_input in self.graph_inputs.items():
            device, _, period = slot
            if slot == self.graph_slot(device, period):
                with eager.unobserved():
                    if is_alike and period != TOKENS:
                        graph_input[0, 1].fill_(self.step)
                    else:
                        graph_input.copy_(self.packed(device, period))
                    if stream_of_device(device):
                        graph_input.record_stream(torch.cuda.current_stream(device))


class Run:
    """What the modules of one call of convert share. A scope has one of its own."""

    # Pickles of version 1.1 lack the attributes that have defaults, here and in Site.
    has_seed = True
    """Whether the user gave the seed."""
    has_leave = True
    """Whether any of its modules leaves."""
    checks_wanted = 1
    """It grows when a module draws whose rows no pass has followed: see places.py."""
    has_positions = False
    """Whether any of its batches had positions."""
    widths: frozenset[int] = frozenset()
    """From then on, the lengths of its parameters' axes."""
    layout: Layout | None = None
    """That of its batch, for compiled code."""
    picked: Picked | None = None
    was_captured = False

    def __init__(self, seed: int | None) -> None:
        self.seed, self.has_seed = seed or 0, seed is not None
        self.batch: Batch | None = None
        self.tensor_parallel = False
        # Whether the model does something that only a function mode handles rightly.
        self.needs_mode = False
        # What stands for the modules that refuse faults, and for those that accept them.
        self.groups = object(), object()

    def begin(self, batch: Batch) -> None:
        if self.batch:
            batch.follow(self.batch)
        self.batch, self.layout = batch, batch.layout
        self.has_positions |= batch.layout is not None

    # A copy that kept the batch would train on that step for ever, unless it got a set_batch.
    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "batch": None, "layout": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        lacking = {"needs_mode": state["tensor_parallel"], "groups": (object(), object())}
        vars(self).update(lacking | state, batch=None)


class Site:
    """A module's place in its model, or the name of a scope."""

    is_scope = False
    leaves = True
    """Whether the user accepts numbers here that depend on the device or the split. A pickle of
    version 1.1 does, so that it gives the masks that it was stored with."""
    axes_by_rank: dict[int, int | None] | None = None
    """For tensors with so many axes, what takes the place of batch_axis."""
    is_stacked = False
    """Whether row r of a batch axis belongs to sample r modulo the size of the batch."""
    numpy_use: NumpyUse | None = None
    """For a layer that is known to move NumPy's generator. It has its own Watch in every pass."""
    is_renamed = False
    """Whether the user gave its name."""
    is_added = False
    """Whether it was added after convert."""
    is_enclosed = False
    """Whether it was added within a module that has a Scope, in whose name it then draws."""
    is_trusted = False
    """Whether a pass has shown that the dispatch key sees its random calls: see running.py."""
    shares: object = None
    """Its group, if the module needs no Scope of its own within another module of that group."""
    is_checked = False
    """Whether a pass has followed the rows of its draws, or has been asked to."""
    checks_made = 0
    """Run.checks_wanted, when the latest such pass ended that began in this module."""
    checks_left: dict[str, int]
    """For each line of code that has drawn in a scope, how many entries will still look for it."""
    fixed_lengths: Mapping[tuple[int, int], Sequence[int]] = {}
    """For a rank and an axis that may have a Shift, the lengths that it had in such a pass."""
    is_suspect = True
    """False if the global generators stood still during its latest pass."""

    def __init__(self, run: Run, name: str, batch_axis: int | None, is_root: bool = False) -> None:
        self.run = run
        self.name = name
        self.batch_axis = batch_axis
        self.is_root = is_root
        self.leaves = False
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
        # For each kind of draw, the name of its count and its first seed.
        self.counters = (self.name, self.first_seed), self._counter("noise"), self._counter("lazy")

    def _counter(self, purpose: str) -> tuple[str, int]:
        return f"{purpose}:{self.name}", formula.first_seed(purpose, self.run.seed, self.name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _TRANSIENT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def group(self) -> object:
        """What stands for the modules with which it could share a Scope, or else False."""
        return self.batch_axis == 0 and not self.numpy_use and self.run.groups[self.leaves]

    def refuse_backward(self) -> NoReturn:
        raise RuntimeError(
            f"{self} is run within backward, and isodrop cannot tell which forward pass that "
            "repeats. Recompute with torch.utils.checkpoint"
        )

    def __str__(self) -> str:
        return f"module '{self.name}'" if self.name else "the model"

    def option(self, name: str, value: object) -> str:
        """How the user sets an option for this module, for an error's text."""
        if value is True:
            return f"convert(model, {name}=['{self.name}'])"
        return f"convert(model, {name}={{'{self.name}': {value}}})"


class ScopeSite(Site):
    """The masks and the noise of a scope have one count."""

    is_scope = True

    def __init__(self, seed: int, name: str, batch_axis: int | None, leaves: bool) -> None:
        super().__init__(Run(seed), name, batch_axis)
        self.leaves = leaves
        self.counters = self._counter("scope"), self._counter("scope"), self._counter("lazy scope")
        self.checks_left = {}

    def __str__(self) -> str:
        return f"scope '{self.name}'"

    def option(self, name: str, value: object) -> str:
        if name == "stacked":
            return "isodrop.torch.picked(index, total) around the draw"
        return "a scope with no samples" if value is None else f"scope(..., {name}={value})"


class Running(Protocol):
    """The forward of a module, or a scope, in whose name a call draws."""

    site: Site
    batch_axis: int | None
    counter: int
    """MASKS, NOISE or LAZY_WEIGHTS."""
    ends_in_features: bool
    """Whether the tensor's last axis is known to be no sequence."""
    shared_by: object
    """False unless other modules can do with its Scope: see running.py."""

    @property
    def rows(self) -> Rows | None:
        """What follows the samples through this pass, if anything does."""

    def for_later(self) -> Callable[..., Any]: ...


class Noise:
    """Stands for what is running, in a draw of noise."""

    shared_by: object = False

    def __init__(
        self, scope: Running, batch_axis: int | None, ends_in_features: bool = False
    ) -> None:
        self.scope, self.site, self.counter = scope, scope.site, scope.counter or NOISE
        self.batch_axis, self.ends_in_features = batch_axis, ends_in_features
        self.has_rows = False  # whether it has drawn for a tensor with a batch axis

    @property
    def rows(self) -> Rows | None:
        return self.scope.rows

    def for_later(self) -> Callable[..., Any]:
        return self.scope.for_later()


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


def sites_of(modules: Iterable[nn.Module]) -> list[Site]:
    return [site for module in modules if (site := site_of(module))]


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
