"""audit: the random operations of a forward pass that convert does not reach."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..._compat import converting
from . import batches, generators
from .folds import Folds
from .generators import is_random
from .inputs import batch_lengths
from .state import Batch, Site, named_modules, site_of


class Finding(NamedTuple):
    """A random operation, and the name of the module that ran it ("" is the model)."""

    module: str
    operation: str


def audit(model: nn.Module, /, *args: Any, **kwargs: Any) -> list[Finding]:
    """Runs model(*args, **kwargs), and lists the random operations that isodrop did not take over.

    The model runs in its present mode, so call train() first. It needs no set_batch. Its batch and
    buffers are left as they were, and so are the global generators.
    """
    gpus = {tensor.get_device() for tensor in model.parameters() if tensor.is_cuda}
    observer = _Observer((args, kwargs))
    with contextlib.ExitStack() as stack:
        for name, module in named_modules(model):
            if not isinstance(module, torch.jit.ScriptModule):  # it takes no hooks
                observer.follow(name, module, stack)
        stack.enter_context(_trial_batch(model, (args, kwargs), observer))
        stack.enter_context(generators.restored(gpus))
        stack.enter_context(_buffers_restored(model))
        with torch.compiler.set_stance("force_eager"), torch.no_grad(), observer:
            model(*args, **kwargs)
    return list(observer.findings)


def _states() -> dict[str, object]:
    return {"torch.Generator": generators.own_state(), **generators.foreign_states()}


class _Observer(converting.TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, inputs: object) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.findings: dict[Finding, None] = {}
        self.running = [""]
        self.generators = _states()
        self.folds = Folds(inputs)

    def follow(self, name: str, module: nn.Module, stack: contextlib.ExitStack) -> None:
        def enter(*_: object) -> None:
            self._compare_generators()
            self.running.append(name)

        def leave(*_: object) -> None:
            self._compare_generators()
            self.running.pop()

        stack.enter_context(module.register_forward_pre_hook(enter, prepend=True))
        stack.enter_context(module.register_forward_hook(leave, always_call=True))

    def _compare_generators(self) -> None:
        before, self.generators = self.generators, _states()
        for name, state in before.items():
            if state != self.generators[name]:
                self.findings[Finding(self.running[-1], name)] = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        draws = is_random(func, args, kwargs or {})
        if draws:
            self._compare_generators()
            self.findings[Finding(self.running[-1], str(func.overloadpacket))] = None
        result = func(*args, **(kwargs or {}))
        if draws:
            self.generators = _states()
        self.folds.note(func, args, kwargs, result)
        return result

    def witness(self, site: Site, x: Tensor, axis: int) -> None:
        if site.run.batch and (doubt := self.folds.doubt(x, axis, site.run.batch.size)):
            operation = f"dropout from a tensor that seems to have {doubt}"
            self.findings[Finding(self.running[-1], operation)] = None


@contextlib.contextmanager
def _trial_batch(model: nn.Module, inputs: object, observer: _Observer) -> Iterator[None]:
    """Gives each conversion a batch of the inputs' size meanwhile."""
    before = {run: run.batch for run in batches.runs_of(model)}
    sites = (site for _, module in named_modules(model) if (site := site_of(module)))
    outermost = next(sites, None)
    lengths = batch_lengths(outermost, inputs) if outermost else []
    for run, batch in before.items():
        fits = batch is not None and (batch.size in lengths or not lengths)
        size = batch.size if batch and fits else [*lengths, 1][0]
        run.batch = Batch(batch.step if batch else 0, torch.arange(size, device="cpu"), {})
        run.witness = observer.witness
    try:
        yield
    finally:
        for run, batch in before.items():
            run.batch, run.witness = batch, None


@contextlib.contextmanager
def _buffers_restored(model: nn.Module) -> Iterator[None]:
    """Forward may write a buffer, as running statistics do, or put another tensor in its place."""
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
                # Its attributes may describe the new buffers, as the length of a cache does.
                for name in list(vars(module)):
                    del vars(module)[name]
                    if name in attributes:
                        vars(module)[name] = attributes[name]
