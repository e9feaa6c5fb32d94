"""audit: finds the random numbers of a model or a step that depend on the device or the split."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ..._compat import converting
from .._draw import thread
from . import batches, generators, known_layers, reordering, scopes
from .inputs import batch_lengths, tensors_in
from .state import Batch, Site, named_modules, site_of


class Finding(NamedTuple):
    """One result of audit: a module's name, and the random operation or the fault found in it.

    The name "" stands for the model or the function as a whole.
    """

    module: str
    operation: str


def audit(target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Finding]:
    """Runs target(*args, **kwargs), and lists what would depend on the device or the split.

    Each entry is a pair (module, operation). The list has what training would refuse, what `leave`
    accepts, and any other random operation that isodrop does not take over. If there is none, audit
    runs the target again on a part of the batch in another order, and adds an entry if a sample's
    results differ.

    The target is a model in training mode, which needs no set_batch. Or it is a function for a
    whole step, which takes the samples and the batch, updates no weight, and returns a result for
    each sample. Compiled code runs eagerly. Buffers, the global generators and a model's batch are
    left as they were.

    Raises ValueError for a model in eval mode, and for a function whose results cannot be compared:
    it needs a batch of two or more, and must return a tensor with an entry for each sample.
    """
    model = target if isinstance(target, nn.Module) else None
    if model is not None and not any(module.training for module in model.modules()):
        raise ValueError("the model is in eval mode, where audit would find nothing: call train()")
    inputs, observer = (args, kwargs), _Observer(model)
    axis, step, size = (0, 0, None) if model is None else _trial(model, inputs)
    part = reordering.Part(inputs, axis, size)

    def run(samples: Tensor, args: Any, kwargs: Any) -> Any:
        with contextlib.ExitStack() as stack:
            if model is not None:
                stack.enter_context(_trial_batch(model, step, samples))
                stack.enter_context(torch.no_grad())
            gpus = range(torch.cuda.device_count() * torch.cuda.is_initialized())  # type: ignore[no-untyped-call]
            stack.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
            stack.enter_context(generators.foreign_restored())
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(reordering.WithoutBatchStatistics())
            observer.begin(stack)
            return target(*args, **kwargs)

    whole = run(torch.arange(part.size, device="cpu"), args, kwargs)
    if observer.findings or (model is not None and not part.is_sound):
        return list(observer.findings)
    own = run(part.order, part.args, part.kwargs) if part.is_sound else None
    agrees = part.agrees(whole, own, 0.05 if observer.saw_16_bits else 0.003)
    if agrees is None and model is None:
        raise ValueError(
            "audit compares each sample's results. Give the function a batch of two or more as its "
            "arguments, and have it return a tensor with an entry for each, such as their losses"
        )
    if agrees is False:
        observer.note("", "results that depend on the other samples or on their order")
    return list(observer.findings)


def _trial(model: nn.Module, inputs: object) -> tuple[int, int, int]:
    """The batch axis of a model's inputs, a step, and the size of the batch."""
    outermost = next((site for _, m in named_modules(model) if (site := site_of(m))), None)
    if outermost is None:
        return 0, 0, 1
    batch, lengths = outermost.run.batch, batch_lengths(outermost, tensors_in(inputs))
    size = batch.size if batch and (batch.size in lengths or not lengths) else [*lengths, 1][0]
    return outermost.batch_axis or 0, batch.step if batch else 0, size


@contextlib.contextmanager
def _trial_batch(model: nn.Module, step: int, samples: Tensor) -> Iterator[None]:
    before = {run: run.batch for run in batches.runs_of(model)}
    try:
        for run in before:
            run.batch = Batch(step, samples, {})
        yield
    finally:
        for run, batch in before.items():
            run.batch = batch


class _Observer(converting.TorchDispatchMode):
    """Records the random operators that still reach PyTorch.

    Whenever a module begins or ends, it also records which global generators have changed.
    """

    supports_higher_order_operators = True

    def __init__(self, model: nn.Module | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.findings: dict[Finding, None] = {}
        self.saw_16_bits = False
        self.allowances: dict[str, known_layers.Allowance] = {}  # by the module's name
        self.names = (
            {} if model is None else {module: name for name, module in named_modules(model)}
        )

    def note(self, module: str, operation: str) -> None:
        self.findings[Finding(module, operation)] = None

    def begin(self, stack: contextlib.ExitStack) -> None:
        self.running, self.generators = [""], generators.states()
        seen: set[nn.Module] = set()

        def enter(module: nn.Module, *_: object) -> None:
            self._compare_generators()
            if module not in seen:
                seen.update(module.modules())
                stack.enter_context(_buffers_restored(module))
            site = site_of(module)
            self.running.append(self.names.get(module, site.name if site else self.running[-1]))
            if site and site.numpy_use:
                self.allowances[self.running[-1]] = known_layers.Allowance(site.numpy_use, module)

        def leave(*_: object) -> None:
            self._compare_generators()
            self.running.pop()

        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*when there are global hooks")  # from a compiled module
        stack.enter_context(register_module_forward_pre_hook(enter))
        stack.enter_context(register_module_forward_hook(leave, always_call=True))
        stack.callback(setattr, thread, "audit", thread.audit)
        thread.audit = self._note_fault
        stack.callback(self._compare_generators)
        stack.enter_context(self)

    def _note_fault(self, site: Site, fault: str) -> None:
        self.note(site.name, fault)

    def _compare_generators(self) -> None:
        now = self._states()
        for name, state in now.items():
            before = self.generators[name]
            allowance = self.allowances.get(self.running[-1]) if name == "numpy.random" else None
            if state != before and not (allowance and allowance.covers(before, state)):
                self.note(self.running[-1], name)
        self.generators |= now

    def _states(self) -> dict[str, object]:
        """The states of the generators to watch.

        A scope with no samples seeds and restores those of NumPy and random, so they are left out.
        """
        now = generators.states()
        return {"torch.Generator": now["torch.Generator"]} if scopes.has_seeded() else now

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        draws = generators.is_random(func, args, kwargs) and not generators.is_meta(args, kwargs)
        if draws:
            self._compare_generators()
            self.note(self.running[-1], str(func.overloadpacket))
        result = func(*args, **kwargs)
        if draws:
            self.generators |= self._states()
        self.saw_16_bits |= getattr(result, "dtype", None) in (torch.float16, torch.bfloat16)
        return result


@contextlib.contextmanager
def _buffers_restored(model: nn.Module) -> Iterator[None]:
    """Restores the model's buffers on exit.

    A forward may write a buffer, as with running statistics, or put another tensor in its place.
    """
    lazy = nn.parameter.is_lazy
    values = [(buffer, buffer.detach().clone()) for buffer in model.buffers() if not lazy(buffer)]
    tables = [
        (module, dict(converting.own_buffers(module)), dict(vars(module)))
        for module in model.modules()
        if not isinstance(module, torch.jit.ScriptModule)  # its tables are in C++
    ]
    try:
        yield
    finally:
        for buffer, value in values:
            if buffer.shape == value.shape:
                buffer.data.copy_(value)
            else:
                buffer.data = value
        for module, buffers, attributes in tables:
            table = converting.own_buffers(module)
            if list(map(id, table.values())) != list(map(id, buffers.values())):
                table.clear()
                table.update(buffers)
                # The module's attributes are restored too, since they may describe the new buffers,
                # as the length of a cache does.
                for name in list(vars(module)):
                    del vars(module)[name]
                    if name in attributes:
                        vars(module)[name] = attributes[name]
