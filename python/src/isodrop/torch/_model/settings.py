"""Works out the seed, and each module's name and options, from the arguments of convert.

Where an argument is left out, a model that is converted again keeps what it had.
"""

import fnmatch
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType
from typing import Any, TypeAlias

from torch import jit, nn

from ..._keys import unsigned
from . import known_layers
from .state import Run, Site, join, site_of

_Axis: TypeAlias = int | None
BatchAxis: TypeAlias = _Axis | Mapping[str, _Axis | Mapping[int, _Axis]]
Modules: TypeAlias = Mapping[str, nn.Module]  # by their paths in the model, parents first

RNNS = nn.RNN, nn.LSTM, nn.GRU


def sites(
    modules: Modules,
    seed: int | None,
    batch_axis: BatchAxis | EllipsisType,
    names: Mapping[str, str] | None,
    flags: Mapping[str, Sequence[str] | None],
) -> dict[str, Site]:
    """A Site for each module, by its path. flags has the patterns of leave and stacked."""
    before = {path: site for path, module in modules.items() if (site := site_of(module))}
    run = Run(_earlier_seed(before) if seed is None else unsigned("seed", seed))
    # The dispatch key would take a draw in Python that TorchScript calls for TorchScript's own.
    run.needs_mode = any(isinstance(module, jit.ScriptModule) for module in modules.values())
    if batch_axis is ...:
        chosen = {path: site.batch_axis for path, site in before.items()}
        by_rank = {path: site.axes_by_rank for path, site in before.items()}
    else:
        chosen, by_rank = _chosen_axes(modules, batch_axis)
    names = _earlier_names(before) if names is None else _checked_names(modules, names)
    leaving = _flagged(modules, before, "leave", flags["leave"], lambda site: site.leaves)
    stacked = _flagged(modules, before, "stacked", flags["stacked"], lambda site: site.is_stacked)
    run.has_leave = bool(leaving)
    made: dict[str, Site] = {}
    for path, module in modules.items():
        above, _, label = path.rpartition(".")
        parent = made.get(above)
        name = names.get(path, join(parent.name, label) if parent else "")
        inherited = parent.batch_axis if parent else 0
        axis = chosen[path] if path in chosen else own_batch_axis(module, inherited)
        made[path] = Site(run, name, axis, is_root=not path)
        made[path].is_renamed, made[path].axes_by_rank = path in names, by_rank.get(path)
        made[path].leaves = path in leaving or (parent is not None and parent.leaves)
        made[path].is_stacked = path in stacked or (parent is not None and parent.is_stacked)
        made[path].numpy_use = known_layers.numpy_use(module)
    name, count = Counter(site.name for site in made.values()).most_common(1)[0]
    if count > 1:
        raise ValueError(f"names: two modules would be called '{name}', and share their numbers")
    return made


def _earlier_seed(before: Mapping[str, Site]) -> int | None:
    runs = [before[""].run] if "" in before else [site.run for site in before.values()]
    seeds = {run.seed for run in runs if run.has_seed}
    if len(seeds) > 1:
        raise ValueError(f"seed: the model's parts have the seeds {sorted(seeds)}, so give one")
    return seeds.pop() if seeds else None


def _earlier_names(before: Mapping[str, Site]) -> dict[str, str]:
    """The names given to an earlier convert. If that model is now part of a larger one, each gets
    the model's path in front."""
    roots = {site.run: path for path, site in before.items() if site.is_root}
    renamed = {path: site for path, site in before.items() if site.is_renamed}
    return {path: join(roots.get(site.run, ""), site.name) for path, site in renamed.items()}


def _checked_names(modules: Modules, names: Mapping[str, str]) -> Mapping[str, str]:
    for path, name in names.items():
        if path not in modules:
            raise ValueError(f"names: the model has no module '{path}'")
        if not isinstance(name, str):
            raise TypeError(f"names: {name!r} is not a string")
    return names


def _matching(modules: Modules, option: str, pattern: str) -> list[str]:
    paths = [path for path in modules if path == pattern or fnmatch.fnmatchcase(path, pattern)]
    if not paths:
        raise ValueError(f"{option}: no module's name matches '{pattern}'")
    return paths


def _flagged(
    modules: Modules,
    before: Mapping[str, Site],
    option: str,
    patterns: Sequence[str] | None,
    had_flag: Callable[[Site], bool],
) -> set[str]:
    if patterns is None:
        return {path for path, site in before.items() if had_flag(site)}
    if not isinstance(patterns, list | tuple | set):
        raise TypeError(f"{option}: give a list of patterns, such as ['*.attention'] or ['']")
    return {path for pattern in patterns for path in _matching(modules, option, pattern)}


def _chosen_axes(
    modules: Modules, batch_axis: BatchAxis
) -> tuple[dict[str, _Axis], dict[str, dict[int, _Axis] | None]]:
    """Reads batch_axis. Returns the modules with one axis, and those with an axis for each rank."""
    given = batch_axis if isinstance(batch_axis, Mapping) else {"": batch_axis}
    chosen: dict[str, _Axis] = {}
    by_rank: dict[str, dict[int, _Axis] | None] = {}
    for pattern, choice in given.items():
        for axis in choice.values() if isinstance(choice, Mapping) else [choice]:
            if axis is not None and operator.index(axis) < 0:
                raise ValueError(f"batch_axis: {axis} is negative")
        paths = _matching(modules, "batch_axis", pattern)
        if isinstance(choice, Mapping):
            by_rank.update({path: dict(choice) for path in paths})
        else:
            chosen.update(dict.fromkeys(paths, choice))
    if chosen.get("") == 0:  # the default, which must not override the root's own batch_first
        del chosen[""]
    return chosen, by_rank


def own_batch_axis(module: Any, inherited: int | None) -> int | None:
    """The batch axis that a module declares, as by batch_first, or else its parent's."""
    if inherited is None:
        return None
    if isinstance(module, nn.Transformer | nn.MultiheadAttention) or type(module) in RNNS:
        return 0 if module.batch_first else 1
    if isinstance(module, nn.TransformerEncoder | nn.TransformerDecoder) and len(module.layers):
        return own_batch_axis(module.layers[0], inherited)
    if isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
        return own_batch_axis(module.self_attn, inherited)
    if type(module).__name__ == "StochasticDepth" and getattr(module, "mode", "") == "batch":
        return None  # torchvision's: one number for all samples
    return inherited
