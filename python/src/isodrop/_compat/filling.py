"""Detects and hooks trunc_normal_, orthogonal_ and sparse_, of which a mode sees only the parts."""

import contextlib
import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn

from . import calls_of

_TRUNC_NORMAL_HELPERS = {
    "torch.nn.init": "_no_grad_trunc_normal_",
    "timm.layers.weight_init": "_trunc_normal_",
}
_lock = threading.Lock()
_users: set[object] = set()
_originals: dict[tuple[str, str], Callable[..., Tensor]] = {}


def in_own_trunc_normal() -> bool:
    """Whether the trunc_normal_ of PyTorch or of timm is running."""
    return any(
        "trunc_normal" in frame.f_code.co_name
        and frame.f_globals.get("__name__") in _TRUNC_NORMAL_HELPERS
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


def tensor_being_initialized() -> Tensor | None:
    """The argument of orthogonal_ or sparse_, which also draw into tensors of their own."""
    return next((call["tensor"] for call in calls_of(nn.init.orthogonal_, nn.init.sparse_)), None)


@contextlib.contextmanager
def trunc_normal_hooked(
    hook: Callable[[Tensor, float, float, float, float], bool],
) -> Iterator[None]:
    """Within it, trunc_normal_ of PyTorch and of timm first call hook(tensor, mean, std, a, b).

    If the hook returns True, it has filled the tensor, and the original is skipped. It replaces the
    private helpers of trunc_normal_, since callers may have imported the public function by name.
    Several of these contexts may be open at once, provided that all have the same hook. The last
    one to end puts the helpers back.
    """

    def fill(original: Callable[..., Tensor], tensor: Tensor, *numbers: Any, **more: Any) -> Tensor:
        return tensor if hook(tensor, *numbers[:4]) else original(tensor, *numbers, **more)

    user = object()
    try:
        with _lock:
            _users.add(user)
            for module, name in _TRUNC_NORMAL_HELPERS.items():
                original = getattr(sys.modules.get(module), name, None)
                if original is not None and (module, name) not in _originals:
                    _originals[module, name] = original
                    setattr(sys.modules[module], name, functools.partial(fill, original))
        yield
    finally:
        with _lock:
            _users.discard(user)
            while _originals and not _users:
                (module, name), original = _originals.popitem()
                setattr(sys.modules[module], name, original)
