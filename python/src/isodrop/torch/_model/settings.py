"""Works out the seed, and each module's name and batch axis, from the arguments of convert.

Where an argument is left out, a model that is converted again keeps what it had.
"""

import fnmatch
import operator
from collections import Counter
from collections.abc import Mapping
from types import EllipsisType
from typing import Any, TypeAlias

from torch import jit, nn

from ..._keys import unsigned
from .state import Run, Site, join, site_of

BatchAxis: TypeAlias = int | Mapping[str, int | None] | None
Modules: TypeAlias = Mapping[str, nn.Module]  # by their paths in the model, parents first


def sites(
    modules: Modules,
    seed: int | None,
    batch_axis: BatchAxis | EllipsisType,
    names: Mapping[str, str] | None,
) -> dict[str, Site]:
    before = {path: site for path, module in modules.items() if (site := site_of(module))}
    run = Run(_earlier_seed(before) if seed is None else unsigned("seed", seed))
    run.needs_mode = any(isinstance(module, jit.ScriptModule) for module in modules.values())
    if batch_axis is ...:
        chosen = {path: site.batch_axis for path, site in before.items()}
    else:
        chosen = _chosen_axes(modules, batch_axis)
    names = _earlier_names(before) if names is None else _checked_names(modules, names)
    made: dict[str, Site] = {}
    for path, module in modules.items():
        above, _, label = path.rpartition(".")
        parent = made.get(above)
        name = names.get(path, join(parent.name, label) if parent else "")
        inherited = parent.batch_axis if parent else 0
        axis = chosen[path] if path in chosen else own_batch_axis(module, inherited)
        made[path] = Site(run, name, axis, is_root=not path)
        made[path].is_renamed = path in names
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
    """The model that was converted may now be a part of another, which lengthens all its names."""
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


def _chosen_axes(modules: Modules, batch_axis: BatchAxis) -> dict[str, int | None]:
    given = batch_axis if isinstance(batch_axis, Mapping) else {"": batch_axis}
    chosen: dict[str, int | None] = {}
    for pattern, axis in given.items():
        if axis is not None and operator.index(axis) < 0:
            raise ValueError(f"batch_axis: {axis} is negative")
        paths = [path for path in modules if path == pattern or fnmatch.fnmatchcase(path, pattern)]
        if not paths:
            raise ValueError(f"batch_axis: no module's name matches '{pattern}'")
        chosen.update(dict.fromkeys(paths, axis))
    if chosen.get("") == 0:  # the default, so a model that knows better has its way
        del chosen[""]
    return chosen


def own_batch_axis(module: Any, inherited: int | None) -> int | None:
    """Some modules say where their batch is."""
    if inherited is None:
        return None
    if isinstance(module, nn.Transformer | nn.MultiheadAttention):
        return 0 if module.batch_first else 1
    if isinstance(module, nn.TransformerEncoder | nn.TransformerDecoder) and len(module.layers):
        return own_batch_axis(module.layers[0], inherited)
    if isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
        return own_batch_axis(module.self_attn, inherited)
    if type(module).__name__ == "StochasticDepth" and getattr(module, "mode", "") == "batch":
        return None  # torchvision's: one number for all samples
    return inherited
