"""convert and revert: a module's class is swapped for a subclass whose forward enters a Scope.

Hooks would need a global stack, which a compiled checkpoint cannot hold. One mode around the whole
step would be off during recomputation.
"""

import fnmatch
import functools
import operator
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import torch
from torch import nn

from ... import _torch_private as private
from ..._keys import unsigned
from . import graph_modules, interception, tickets
from .replacements import REPLACEMENTS
from .state import Run, Site, named_modules, site_of

Model = TypeVar("Model", bound=nn.Module)
BatchAxis: TypeAlias = int | Mapping[str, int | None] | None

_RANDOM_LAYERS = (
    nn.Dropout,
    nn.Dropout1d,
    nn.Dropout2d,
    nn.Dropout3d,
    nn.AlphaDropout,
    nn.FeatureAlphaDropout,
    nn.MultiheadAttention,
)


def convert(model: Model, seed: int = 0, *, batch_axis: BatchAxis = 0) -> Model:
    """Makes the model's dropout depend only on the seed, on names, and on what set_batch says.

    It works in place, and returns the model. Convert the whole before cutting it into stages.

    batch_axis is the axis of the samples in the tensors that are dropped from, or None for tensors
    that all samples share. A mapping gives it for the modules whose names match each pattern (as in
    fnmatch; the last match counts) and for those inside them; "" is the model.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: a {type(model).__name__} is not a torch.nn.Module")
    run = Run(unsigned("seed", seed))
    modules = dict(named_modules(model))
    axes = _batch_axes(modules, batch_axis)
    classes = {name: _converted_class(name, module) for name, module in modules.items()}
    for name, module in modules.items():
        vars(module)["_isodrop"] = Site(run, name, axes[name])
        module.__class__ = classes[name]
        patch = vars(module).get("forward")
        if patch is not None and not isinstance(patch, _Patch) and _is_ours(module):
            vars(module)["forward"] = _Patch(module, patch)
    return model


def revert(model: Model) -> Model:
    """Undoes convert, in place, and returns the model."""
    for _, module in named_modules(model):
        vars(module).pop("_isodrop", None)
        module.__class__ = _original(type(module))
        if isinstance(patch := vars(module).get("forward"), _Patch):
            vars(module)["forward"] = patch.__wrapped__
    return model


def include_containers(modules: Iterable[nn.Module]) -> None:
    """Under tensor parallelism, a Scope must follow shards from one layer to the next, also in a
    Sequential that is called without the model around it."""
    for module in modules:
        if site_of(module) and list(module.children()) and _lacks_scope(module):
            module.__class__ = _subclass(type(module))  # type: ignore[arg-type]


def _batch_axes(modules: Mapping[str, nn.Module], batch_axis: BatchAxis) -> dict[str, int | None]:
    given = batch_axis if isinstance(batch_axis, Mapping) else {"": batch_axis}
    chosen: dict[str, int | None] = {}
    for pattern, axis in given.items():
        if axis is not None and operator.index(axis) < 0:
            raise ValueError(f"batch_axis: {axis} is negative")
        names = [name for name in modules if name == pattern or fnmatch.fnmatchcase(name, pattern)]
        if not names:
            raise ValueError(f"batch_axis: no module's name matches '{pattern}'")
        chosen.update(dict.fromkeys(names, axis))
    axes: dict[str, int | None] = {}
    for name, module in modules.items():
        inherited = axes[name.rpartition(".")[0]] if name else 0
        is_chosen = name in chosen and (name or chosen[name] != 0)
        axes[name] = chosen[name] if is_chosen else _own_batch_axis(module, inherited)
    return axes


def _own_batch_axis(module: Any, inherited: int | None) -> int | None:
    """Some modules say where their batch is."""
    if inherited is None:
        return None
    if isinstance(module, nn.Transformer | nn.MultiheadAttention):
        return 0 if module.batch_first else 1
    if isinstance(module, nn.TransformerEncoder | nn.TransformerDecoder) and len(module.layers):
        return _own_batch_axis(module.layers[0], inherited)
    if isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
        return _own_batch_axis(module.self_attn, inherited)
    if type(module).__name__ == "StochasticDepth" and getattr(module, "mode", "") == "batch":
        return None  # torchvision's: one number for all samples
    return inherited


def _original(cls: type[nn.Module]) -> type[nn.Module]:
    original: type[nn.Module] = vars(cls).get("_isodrop_original", cls)
    return original


def _may_draw(cls: type[nn.Module]) -> bool:
    """PyTorch's own layers are known. Any other forward may call anything."""
    origin = getattr(cls.forward, "__module__", None) or ""
    return issubclass(cls, _RANDOM_LAYERS) or not origin.startswith("torch.nn.modules.")


def _class_forward(module: nn.Module) -> Callable[..., Any] | None:
    return None if isinstance(module, torch.jit.ScriptModule) else type(module).forward


def _is_ours(module: nn.Module) -> bool:
    """Also true if FSDP or another library has derived its class from one of ours."""
    forward = _class_forward(module)
    return getattr(forward, "_isodrop_code", None) is getattr(forward, "__code__", False)


def _lacks_scope(module: nn.Module) -> bool:
    """Whether it has a forward in Python that is not ours."""
    return _class_forward(module) not in (None, nn.Module.forward) and not _is_ours(module)


def _converted_class(name: str, module: nn.Module) -> type[nn.Module]:
    cls: Any = type(module)
    if _lacks_scope(module) and (_may_draw(cls) or not name):  # the root checks the batch
        return _subclass(cls)
    return cls  # type: ignore[no-any-return]


class _Patch:
    """Wraps a forward that a library has set on the instance, which bypasses the class's."""

    def __init__(self, module: nn.Module, patch: Callable[..., Any]) -> None:
        self.module, self.__wrapped__ = module, patch

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        site = site_of(self.module) if self.module.training else None
        if site is None:
            return self.__wrapped__(*args, **kwargs)
        if site.is_root:
            tickets.check_inputs(site, (args, kwargs))
        is_compiling = torch.compiler.is_compiling()
        with interception.traced(site) if is_compiling else interception.entered(site):
            return self.__wrapped__(*args, **kwargs)


@functools.cache
def _subclass(original: Any) -> type[nn.Module]:
    private.reveal_builtins(REPLACEMENTS)  # here, since a pickle is loaded without convert
    may_draw = _may_draw(original)

    def forward(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        site: Site | None = self._isodrop if self.training else None  # type: ignore[assignment]
        if site is None:
            return original.forward(self, *args, **kwargs)
        if site.is_root:
            tickets.check_inputs(site, (args, kwargs))
        if not may_draw and not site.run.tensor_parallel:
            return original.forward(self, *args, **kwargs)
        if torch.compiler.is_compiling():
            with interception.traced(site):
                return original.forward(self, *args, **kwargs)
        outer = interception.enter(site)
        try:
            return original.forward(self, *args, **kwargs)
        finally:
            interception.leave(outer)

    def __reduce_ex__(self: nn.Module, protocol: Any) -> Any:
        make, arguments, *rest = original.__reduce_ex__(self, max(protocol, 2))
        if arguments and arguments[0] is cls:  # pickle would not find the class by its name
            return _new, (original, *arguments[1:]), *rest
        return make, arguments, *rest

    # torch.compile counts recompilations for each code object, so no two classes may share one.
    code = forward.__code__.replace(co_qualname=f"{original.__qualname__}.forward")
    own = types.FunctionType(code, globals(), closure=forward.__closure__)
    # Without its attributes, by which the compiler would go straight to a compiled original.
    functools.update_wrapper(own, original.forward, updated=())
    vars(own)["_isodrop_code"] = code  # not a flag, which functools.wraps would pass on
    # Libraries look a module's class up by its name, and read the signature of its forward.
    members = {
        "__module__": original.__module__,
        "__qualname__": original.__qualname__,
        "__doc__": original.__doc__,
        "__reduce_ex__": __reduce_ex__,
        "forward": own,
        "_isodrop": None,
        "_isodrop_original": original,
    }
    if issubclass(original, torch.fx.GraphModule):
        members |= graph_modules.members(original, _adopt)
    cls: type[nn.Module] = type(original)(original.__name__, (original,), members)
    return cls


def _new(original: Any, *arguments: Any) -> Any:
    """Pickles name this function."""
    return original.__new__(_subclass(original), *arguments)


def _adopt(module: nn.Module, site: Site | None) -> nn.Module:
    """Pickles name this function too."""
    vars(module)["_isodrop"] = site
    module.__class__ = _subclass(type(module))  # type: ignore[arg-type]
    return module
