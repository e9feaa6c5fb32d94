"""convert and revert: a module's class is swapped for a subclass whose forward enters a Scope.

The two obvious alternatives fail. Forward hooks would need a global stack of running modules, which
the compiler does not allow within a checkpoint. A single function mode around the whole step would
be off when a checkpoint recomputes during backward.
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
    """Makes a model's random numbers in training the same on any device and any split.

    Dropout, drop-path and other noise then depend only on the seed, on the name of the module that
    draws, and on the step and samples given to set_batch, which you must call before each
    micro-batch. It changes the model in place, and returns it. Names are those of named_modules, so
    convert the whole model before cutting it into stages.

    - seed: 0 by default. Two models that are used side by side each need their own.
    - batch_axis: the axis of the samples in the tensors that get random numbers, 0 by default. None
      is for tensors that all samples share. A mapping sets it for some modules, as in {"": 1,
      "head": 0, "*.pos_dropout": None}; the last pattern that matches counts. In that mapping, {4:
      0} in place of an axis means axis 0 for tensors with 4 axes, in just that module.
    - names: for a rank that builds only its share of a model, the names that its modules have in
      the whole, as in {"experts.0": "experts.4"}. The modules inside them are renamed to match.
    - stacked: patterns of the modules whose rows are several copies of the batch, one after the
      other, as after cat([a, b]).
    - leave: patterns of the modules in which you accept numbers that depend on the device or the
      split, such as NumPy's. Anywhere else, training raises an error at such a number.

    Patterns are those of fnmatch. A pattern also covers the modules inside those that it matches,
    and "" is the whole model. If the model is converted again, each argument that is left out keeps
    its earlier value.

    Raises ValueError for a pattern or a name that matches no module, a negative axis, and two
    modules with one name. Raises TypeError if stacked or leave is a string instead of a list.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: a {type(model).__name__} is not a torch.nn.Module")
    modules = dict(named_modules(model))
    sites = settings.sites(modules, seed, batch_axis, names, {"leave": leave, "stacked": stacked})
    classes = {path: _converted_class(module, sites[path]) for path, module in modules.items()}
    for path, module in modules.items():
        vars(module)["_isodrop"] = sites[path]
        _set_class(module, classes[path])
        _cover_patch(module)
    return model


@converting.never_compiled
def catch_up(model: nn.Module) -> tuple[list[nn.Module], list[Run]]:
    """Converts the modules that were added to the model since convert, and wraps patched forwards.

    Returns the model's modules, and the Runs that they belong to. Raises if a parameter or buffer
    has not been filled since to_empty.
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
            # A layer that is not one of _RANDOM_LAYERS keeps its class if it can draw in the name
            # of a module around it, or is a quantization layer: quantization looks layers up by
            # their class.
            may_stay = is_enclosed or type(child).__module__.startswith("torch.ao.")
            if isinstance(child, _RANDOM_LAYERS) or not may_stay:
                _set_class(child, _converted_class(child, site))
        _convert_added(child, is_enclosed)


def revert(model: Model) -> Model:
    """Undoes convert, in place, and returns the model. On other modules it has no effect.

    The model then uses PyTorch's generator again. Revert it before TorchScript,
    torch.fx.symbolic_trace or remove_parametrizations, or for a pickle that loads without isodrop.
    """
    for _, module in named_modules(model):
        vars(module).pop("_isodrop", None)
        _set_class(module, vars(type(module)).get("_isodrop_original", type(module)))
        if isinstance(patch := vars(module).get("forward"), _Patch):
            vars(module)["forward"] = patch.__wrapped__
    return model


def include_containers(modules: Iterable[nn.Module]) -> None:
    """Gives containers, such as Sequential, a Scope too. It is for tensor parallelism.

    A Scope must then follow shards from one layer to the next, even if the container is called
    without the model around it.
    """
    for module in modules:
        if site_of(module) and list(module.children()) and _lacks_scope(module):
            _set_class(module, _subclass(type(module)))


def _set_class(module: nn.Module, cls: type[nn.Module]) -> None:
    """Bypasses the module's __setattr__, which in a wrapper may go to the module that it wraps."""
    object.__setattr__(module, "__class__", cls)


def _may_draw(cls: type[nn.Module]) -> bool:
    """Whether the class's forward may call a random function.

    Of torch.nn's own layers, only _RANDOM_LAYERS do. Any other forward may call anything.
    """
    origin = getattr(cls.forward, "__module__", None) or ""
    return issubclass(cls, _RANDOM_LAYERS) or not origin.startswith("torch.nn.modules.")


def _class_forward(module: nn.Module) -> Callable[..., Any] | None:
    return None if isinstance(module, torch.jit.ScriptModule) else type(module).forward


def _has_scope(forward: Any) -> bool:
    is_scoped = getattr(forward, "_isodrop_code", None) is getattr(forward, "__code__", False)
    return is_scoped or isinstance(forward, _Patch)


def _is_ours(module: nn.Module) -> bool:
    """Whether the forward of the module's class enters a Scope.

    That is also so if FSDP or another library has derived the class from one of ours.
    """
    return _has_scope(_class_forward(module))


def _lacks_scope(module: nn.Module) -> bool:
    """Whether it has a forward in Python that is not ours."""
    return _class_forward(module) not in (None, nn.Module.forward) and not _is_ours(module)


def _converted_class(module: nn.Module, site: Site) -> type[nn.Module]:
    cls: Any = type(module)
    # The root gets a subclass even if it draws nothing or has no forward of its own: our forward
    # checks the inputs against set_batch, and our _apply notices to_empty.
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
    """Wraps a forward that was set on the instance and bypasses ours.

    Accelerate's unwrap_model sets such a forward, for example.
    """
    patch = vars(module).get("forward")
    if patch and _is_ours(module) and not _has_scope(inspect.unwrap(patch, stop=_has_scope)):
        vars(module)["forward"] = _Patch(module, patch)


# Our subclass of each original class. Keys and values are both weak: a parametrized module has a
# class of its own that refers to the module, which must not be kept alive from here.
_subclasses: WeakKeyDictionary[type, ref[type[nn.Module]]] = WeakKeyDictionary()


def _subclass(original: Any) -> type[nn.Module]:
    if (cls := _subclasses[original]() if original in _subclasses else None) is None:
        _subclasses[original] = ref(cls := _new_subclass(original))
    return cls


def _new_subclass(original: Any) -> type[nn.Module]:
    def _apply(self: nn.Module, fn: Any, *args: Any, **kwargs: Any) -> Any:
        """Lets unwritten.py mark new memory.

        to_empty calls this, also when it is called on a wrapper around the model.
        """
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
    # updated=() leaves out the original's attributes. If the original is compiled, the compiler
    # would follow them straight to it, and skip our forward.
    functools.update_wrapper(own, original.forward, updated=())
    # For _has_scope. functools.wraps would copy a plain flag to another library's wrapper, but that
    # wrapper has other code.
    vars(own)["_isodrop_code"] = own.__code__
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
    """Unpickles a converted module. Stored pickles name it, so do not rename or move it."""
    return original.__new__(_subclass(original), *arguments)


def _adopt(module: nn.Module, site: Site | None) -> nn.Module:
    """Converts a copy of a GraphModule. Stored pickles refer to it, as they do to _new."""
    vars(module)["_isodrop"] = site
    _set_class(module, _subclass(type(module)))
    return module
