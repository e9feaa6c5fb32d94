"""Keeps an fx.GraphModule converted when it is recompiled, copied or pickled.

Each GraphModule has a class of its own. recompile writes a new forward into that class, which would
overwrite ours, and a copy gets a new class. torchvision's feature extractors recompile at each
train() and eval().
"""

import copy
from collections.abc import Callable
from typing import Any

from .state import Site, site_of


def members(original: Any, adopt: Callable[[Any, Site | None], Any]) -> dict[str, Any]:
    """Methods for a subclass of original. adopt converts a copy, and must be picklable."""

    def recompile(self: Any) -> Any:
        ours, self.__class__ = type(self), original
        try:
            return original.recompile(self)
        finally:
            self.__class__ = ours

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return adopt(original.__deepcopy__(self, memo), copy.deepcopy(site_of(self), memo))

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return _loaded, (adopt, site_of(self), *original.__reduce_ex__(self, protocol))

    return {"recompile": recompile, "__deepcopy__": __deepcopy__, "__reduce_ex__": __reduce_ex__}


def _loaded(adopt: Any, site: Site | None, make: Any, arguments: tuple[Any, ...]) -> Any:
    """Stored pickles refer to this function, so it must not be renamed or moved."""
    return adopt(make(*arguments), site)
