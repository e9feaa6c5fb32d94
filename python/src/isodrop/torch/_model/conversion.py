"""convert and revert: a module's class is swapped for a subclass whose forward enters a Scope.

Hooks would need a global stack, which a compiled checkpoint cannot hold. One mode around the whole
step would be off during recomputation.
"""

import functools
import inspect
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, ref

import torch
from torch import nn

from ... import _native
from ..._compat import converting
from . import graph_modules, settings, unwritten
from .forward import scoped_forward
from .state import Run, Site, join, named_modules, site_of

Model = TypeVar("Model", bound=nn.Module)

_RANDOM_LAYERS = (
    nn.Dropout,
    nn.Dropout1d,
    nn.Dropout2d,
    nn.Dropout3d,
    nn.AlphaDropout,
    nn.FeatureAlphaDropout,
    nn.MultiheadAttention,
    nn.RReLU,
    nn.FractionalMaxPool2d,
    nn.FractionalMaxPool3d,
    nn.RNNBase,
)


def convert(
    model: Model,
    seed: int | None = None,
    *,
    batch_axis: settings.BatchAxis | types.EllipsisType = ...,
    names: Mapping[str, str] | None = None,
    stacked: Sequence[str] | None = None,
    leave: Sequence[str] | None = None,
) -> Model:
    """Makes the model's random numbers depend only on the seed, on names, and on set_batch.

    It works in place, and returns the model. Convert the whole before cutting it into stages.

    batch_axis is the axis of the samples in the tensors that are dropped from, or None for tensors
    that all samples share. A mapping gives it for the modules whose names match each pattern (as in
    fnmatch; the last match counts) and for those inside them; "" is the model. In that mapping,
    {4: 0} in place of an axis says that just this module's tensors with 4 axes have it on axis 0.

    names is for a rank that builds only its share of a model. It gives modules the names that they
    have in the whole, as in {"experts.0": "experts.4"}. Those inside them follow.

    stacked has patterns of the modules whose rows are several copies of the batch, one after the
    other, as after cat([a, b]).

    Training raises at a number that would depend on the device or the split. leave has patterns of
    the modules in which you accept that. Both options include the modules inside.

    The seed and the batch axis are 0 by default. A model that is converted again keeps what it had,
    for each argument that is left out.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: a {type(model).__name__} is not a torch.nn.Module")
    modules = dict(named_modules(model))
    sites = settings.sites(modules, seed, batch_axis, names, {"leave": leave, "stacked": stacked})
    classes = {path: _converted_class(module, sites[path]) for path, module in modules.items()}
    for path, module in modules.items():
        vars(module)["_isodrop"], module.__class__ = sites[path], classes[path]
        _cover_patch(module)
    return model


@converting.never_compiled
def catch_up(model: nn.Module) -> tuple[list[nn.Module], list[Run]]:
    """Brings a conversion up to date with what was done to the model since.

    Returns the model's modules, and the conversions that they belong to.
    """
    modules, unusual, runs = _native.walk(model)
    if new := {m for m in unusual if not (site_of(m) or site_of(converting.unwrapped(m)))}:
        children = (converting.submodules(module) for module in modules if site_of(module))
        if any(not new.isdisjoint(own.values()) for own in children):
            _convert_added(model)
            modules, unusual, runs = _native.walk(model)
    for module in filter(site_of, unusual):
        _cover_patch(module)
    unwritten.check(modules)
    return modules, runs


def _convert_added(module: nn.Module, is_enclosed: bool = False) -> None:
    """Gives a Site to each module within a converted one that lacks it."""
    parent = site_of(module)
    if parent is not None and not parent.is_added and _is_ours(module):
        is_enclosed = is_enclosed or _may_draw(type(module))
    for label, wrapped in module.named_children():
        child = converting.unwrapped(wrapped)
        if parent is not None and site_of(child) is None:
            axis = settings.own_batch_axis(child, parent.batch_axis)
            site = vars(child)["_isodrop"] = Site(parent.run, join(parent.name, label), axis)
            site.is_added, site.is_enclosed = True, is_enclosed
            site.leaves, site.is_stacked = parent.leaves, parent.is_stacked
            parent.run.needs_mode |= isinstance(child, torch.jit.ScriptModule)
            # Other classes stay if they can, since quantization looks its layers up by their class.
            may_stay = is_enclosed or type(child).__module__.startswith("torch.ao.")
            if isinstance(child, _RANDOM_LAYERS) or not may_stay:
                child.__class__ = _converted_class(child, site)
        _convert_added(child, is_enclosed)


def revert(model: Model) -> Model:
    """Undoes convert, in place, and returns the model."""
    for _, module in named_modules(model):
        vars(module).pop("_isodrop", None)
        module.__class__ = vars(type(module)).get("_isodrop_original", type(module))
        if isinstance(patch := vars(module).get("forward"), _Patch):
            vars(module)["forward"] = patch.__wrapped__
    return model


def include_containers(modules: Iterable[nn.Module]) -> None:
    """Under tensor parallelism, a Scope must follow shards from one layer to the next, also in a
    Sequential that is called without the model around it."""
    for module in modules:
        if site_of(module) and list(module.children()) and _lacks_scope(module):
            module.__class__ = _subclass(type(module))  # type: ignore[arg-type]


def _may_draw(cls: type[nn.Module]) -> bool:
    """PyTorch's own layers are known. Any other forward may call anything."""
    origin = getattr(cls.forward, "__module__", None) or ""
    return issubclass(cls, _RANDOM_LAYERS) or not origin.startswith("torch.nn.modules.")


def _class_forward(module: nn.Module) -> Callable[..., Any] | None:
    return None if isinstance(module, torch.jit.ScriptModule) else type(module).forward


def _has_scope(forward: Any) -> bool:
    is_scoped = getattr(forward, "_isodrop_code", None) is getattr(forward, "__code__", False)
    return is_scoped or isinstance(forward, _Patch)


def _is_ours(module: nn.Module) -> bool:
    """Also true if FSDP or another library has derived its class from one of ours."""
    return _has_scope(_class_forward(module))


def _lacks_scope(module: nn.Module) -> bool:
    """Whether it has a forward in Python that is not ours."""
    return _class_forward(module) not in (None, nn.Module.forward) and not _is_ours(module)


def _converted_class(module: nn.Module, site: Site) -> type[nn.Module]:
    cls: Any = type(module)
    # The root checks the batch, and sees to_empty even if it has no forward.
    is_open_root = site.is_root and _class_forward(module) is not None and not _is_ours(module)
    # Quantization and TorchScript need an RNN's own class, so it changes only if it must.
    is_quiet = cls in settings.RNNS and not module.dropout
    if is_open_root or (_lacks_scope(module) and _may_draw(cls) and not is_quiet):
        return _subclass(cls)
    return cls  # type: ignore[no-any-return]


class _Patch:
    """Wraps a forward that a library has set on the instance, which bypasses the class's."""

    def __init__(self, module: nn.Module, patch: Callable[..., Any]) -> None:
        self.module, self.__wrapped__ = module, patch

    @staticmethod
    def forward(module: nn.Module, patch: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """What _scoped_patch runs in the module's Scope."""
        return patch(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _scoped_patch(self.module, self.__wrapped__, *args, **kwargs)


_scoped_patch = scoped_forward(_Patch, True, True, catch_up)


def _cover_patch(module: nn.Module) -> None:
    """For a forward on the instance that bypasses ours, such as Accelerate's unwrap_model sets."""
    patch = vars(module).get("forward")
    if patch and _is_ours(module) and not _has_scope(inspect.unwrap(patch, stop=_has_scope)):
        vars(module)["forward"] = _Patch(module, patch)


# Weak on both sides. A parametrized module has a class of its own, which refers to the module.
_subclasses: WeakKeyDictionary[type, ref[type[nn.Module]]] = WeakKeyDictionary()


def _subclass(original: Any) -> type[nn.Module]:
    if (cls := _subclasses[original]() if original in _subclasses else None) is None:
        _subclasses[original] = ref(cls := _new_subclass(original))
    return cls


def _new_subclass(original: Any) -> type[nn.Module]:
    def _apply(self: nn.Module, fn: Any, *args: Any, **kwargs: Any) -> Any:
        """to_empty comes here, also that of a wrapper around the model."""
        marking = fn if isinstance(fn, unwritten.Marking) else unwritten.Marking(self, fn)
        return original._apply(self, marking, *args, **kwargs)

    def __reduce_ex__(self: nn.Module, protocol: Any) -> Any:
        make, arguments, *rest = original.__reduce_ex__(self, max(protocol, 2))
        if arguments and arguments[0] is cls:  # pickle would not find the class by its name
            return _new, (original, *arguments[1:]), *rest
        return make, arguments, *rest

    may_draw = _may_draw(original)
    is_users_code = may_draw and not issubclass(original, _RANDOM_LAYERS)
    own = scoped_forward(original, may_draw, is_users_code, catch_up)
    # Without its attributes, by which the compiler would go straight to a compiled original.
    functools.update_wrapper(own, original.forward, updated=())
    vars(own)["_isodrop_code"] = own.__code__  # not a flag, which functools.wraps would pass on
    # Libraries look a module's class up by its name, and read the signature of its forward.
    members = {
        "__module__": original.__module__,
        "__qualname__": original.__qualname__,
        "__doc__": original.__doc__,
        "__reduce_ex__": __reduce_ex__,
        "forward": own,
        "_apply": _apply,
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
