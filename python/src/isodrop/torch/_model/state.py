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

# The attributes that are left out when a Site is copied or pickled. The copy works them out again.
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

# The counters of a Site. Each kind of draw is counted apart, so that one kind does not move the
# numbers of another. A lazy module, for example, fills its weights only in its first pass.
MASKS, NOISE, LAZY_WEIGHTS = range(3)

# A special period for Batch.packed: the ids are then the sample of each token, followed by the
# position of each token.
TOKENS = -1


class Layout(NamedTuple):
    """The shape of a batch for which set_batch got positions."""

    grid: Tensor
    """An empty tensor of the shape [rows, length, 0]. The compiler can keep a tensor's lengths
    symbolic, but would recompile for new values of plain integers."""
    is_packed: bool
    """Whether a row may hold several samples."""


class Picked(NamedTuple):
    """The arguments of picked: its index, as rows, and its total."""

    rows: Tensor
    total: int


class Call(NamedTuple):
    """For caching.py: a call of a module that ran without gradients."""

    inputs: list[tuple[torch.Size, Tensor]]
    """The shape of each tensor, and some of its elements."""
    draws: dict[str, int]
    """A copy of Batch.draws from just before the call."""


class Batch:
    """The arguments of one set_batch, and how often each module has drawn since.

    A tensor that it has handed out is never written again, since backward may come after a later
    set_batch. Each stream of a GPU gets tensors of its own, since it might read those of another
    stream before they are written.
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
        # The Watch of a compiled forward pass, from its first graph until its last.
        self.watch: Any = None
        # By the name of a counter, its draws so far; and the same for a CUDA graph's capture.
        self.draws: dict[str, int] = {}
        self.captured_draws: dict[str, int] = {}
        # For each graph_slot, a copy of `packed` that CUDA graphs read. These are the exception to
        # the rule above: the next Batch takes them over and overwrites them.
        self.graph_inputs: dict[tuple[torch.device, int, int], Tensor] = {}
        self.calls_without_gradients: dict[Site, list[Call]] = {}
        # For each module in calls_without_gradients: if its latest call had gradients and the same
        # inputs as one of those calls, that earlier call. Otherwise None.
        self.repeated: dict[Site, Call | None] = {}
        # naming.keep's cache. For each kind of call: Draw.state, Draw.numbers without the seed and
        # the step, and attention's shortcut or None.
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
        """The key and the ids on the device, as a tensor with two rows.

        Row 0 is (0, step, 0), which is the key without its seed, and then the id sample * period
        for each sample. Row 1 is (1, 0, 0, ...). So the single addition row 0 + seed * row 1 makes
        a copy of row 0 with the seed filled in.

        A period of 0 is for a tensor with no batch axis, and gives the one id 0. See also TOKENS.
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
        """Takes over from the previous batch.

        It keeps that batch's `ready` if the samples are the same, and writes the new step and
        samples into the tensors that CUDA graphs read.
        """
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
    """The state that all modules of one call of convert share. Each scope has a Run of its own."""

    # Pickles of version 1.1 lack the attributes that have defaults, here and in Site.
    has_seed = True
    """Whether the user gave the seed."""
    has_leave = True
    """Whether `leave` covers any of its modules."""
    checks_wanted = 1
    """It grows by one when a module, or a line of code in a scope, draws for the first time in a
    pass that does not follow the samples. The next pass then does: see places.py."""
    has_positions = False
    """Whether any of its batches had positions."""
    widths: frozenset[int] = frozenset()
    """The lengths of all axes of the model's parameters, noted at the first batch with positions.
    tokens.py takes an axis with such a length to be possibly one of features."""
    layout: Layout | None = None
    """The current batch's layout. Compiled code reads it here, and not from the Batch."""
    picked: Picked | None = None
    was_captured = False

    def __init__(self, seed: int | None) -> None:
        self.seed, self.has_seed = seed or 0, seed is not None
        self.batch: Batch | None = None
        self.tensor_parallel = False
        # Whether the model does something that only a function mode handles rightly.
        self.needs_mode = False
        # The two values that Site.group can return: one for the modules that `leave` does not
        # cover, and one for those that it does.
        self.groups = object(), object()

    def begin(self, batch: Batch) -> None:
        if self.batch:
            batch.follow(self.batch)
        self.batch, self.layout = batch, batch.layout
        self.has_positions |= batch.layout is not None

    # A copy gets no batch. Otherwise a copy that never got its own set_batch would silently train
    # with the masks of that one step for ever.
    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "batch": None, "layout": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        lacking = {"needs_mode": state["tensor_parallel"], "groups": (object(), object())}
        vars(self).update(lacking | state, batch=None)


class Site:
    """The name and the options of one converted module or one scope, and what its passes showed."""

    is_scope = False
    leaves = True
    """Whether `leave` covers it: the user accepts numbers here that depend on the device or the
    split. The default is for pickles of version 1.1, which must give the masks that they gave then.
    """
    axes_by_rank: dict[int, int | None] | None = None
    """By a tensor's rank, a batch axis that overrides batch_axis."""
    is_stacked = False
    """Whether row r of a batch axis belongs to sample r modulo the size of the batch."""
    numpy_use: NumpyUse | None = None
    """For a layer that is known to move NumPy's generator. It has its own Watch in every pass."""
    is_renamed = False
    """Whether the user gave its name."""
    is_added = False
    """Whether it was added after convert."""
    is_enclosed = False
    """Whether it was added after convert, within a module that has a Scope. It then draws in the
    name of that module, and must not be called on its own."""
    is_trusted = False
    """Whether a pass has shown that the dispatch key sees its random calls: see running.py."""
    shares: object = None
    """Its group(), once it is trusted to use the Scope of any running module of that group instead
    of opening its own. Until then None."""
    is_checked = False
    """Whether its draws were seen by a pass that follows the samples, or it has asked for such a
    pass through Run.checks_wanted."""
    checks_made = 0
    """The value of Run.checks_wanted at the end of the latest pass that began in this module and
    followed the samples. If the two differ, the next pass follows them again."""
    checks_left: dict[str, int]
    """Only for a scope. By each line of code that has drawn in it: how many more entries of the
    scope will follow the samples while they wait for that line to draw again."""
    fixed_lengths: Mapping[tuple[int, int], Sequence[int]] = {}
    """By (rank, axis) of a tensor that may have a places.Shift: the lengths that the axis had when
    the samples were followed. A later pass raises if it has another."""
    is_suspect = True
    """Whether it may be drawing from a global generator: see watching.py. It becomes False after a
    pass in which those generators did not change."""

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
        # Compiled code identifies a Site by this number. It gets the number in a tensor and not as
        # a constant, so that equal layers share one compilation. The number is random, so that a
        # graph loaded in another process finds no Site there by accident.
        number = secrets.randbits(63)
        with eager.unobserved():
            self.handle = torch.tensor([number], device="cpu")
        _sites[number] = self
        # For MASKS, NOISE and LAZY_WEIGHTS: the counter's name in Batch.draws, and its first seed.
        self.counters = (self.name, self.first_seed), self._counter("noise"), self._counter("lazy")

    def _counter(self, purpose: str) -> tuple[str, int]:
        return f"{purpose}:{self.name}", formula.first_seed(purpose, self.run.seed, self.name)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _TRANSIENT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def group(self) -> object:
        """A token that all modules have that could share a Scope with this one; else False."""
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
    """The Site of an isodrop.torch.scope. Its masks and its noise share one counter."""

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
    """What a rule needs to know of the module or scope that it draws for: a Scope, or a Noise."""

    site: Site
    batch_axis: int | None
    counter: int
    """MASKS, NOISE or LAZY_WEIGHTS."""
    ends_in_features: bool
    """Whether the tensor's last axis is known to be no sequence."""
    shared_by: object
    """The Site.group of the modules that may use this Scope instead of their own, or False."""

    @property
    def rows(self) -> Rows | None:
        """The marks that say where the samples lie, if this pass follows them: see places.py."""

    def for_later(self) -> Callable[..., Any]: ...


class Noise:
    """Wraps the running Scope for a draw of noise.

    The draw then counts as noise and not as a mask, and may have another batch axis than the Scope.
    """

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
