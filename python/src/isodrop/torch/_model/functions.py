"""Refuses an autograd.Function that draws in forward and again in backward.

A reversible layer does so: it restores PyTorch's generator, and expects the same numbers. But the
numbers of its forward were isodrop's, so its gradient would be wrong.
"""

from typing import Any

import torch

from ..._compat import checkpointing, converting, eager
from .state import Site


def running() -> list[Any]:
    """The nodes of the Functions whose forward is running, other than checkpoints."""
    is_within = not (eager.tangents_are_visible() or torch.is_inference_mode_enabled())
    return checkpointing.running_functions() if is_within else []


def guard_backward(site: Site) -> None:
    """Called for each draw. Within a Function's forward, it arranges to watch that backward.

    The dispatch key will be on there, so that a random operator reaches check_backward.
    """
    for node in running():
        if "_isodrop" not in vars(node):
            vars(node)["_isodrop"] = site
            # Nothing need switch it off again: autograd restores the dispatch keys after each node.
            node.register_prehook(lambda _: converting.switch_key(True))


def check_backward() -> None:
    """Called for a random operator in backward, outside any Scope. Raises if its forward drew."""
    if (site := getattr(checkpointing.running_node(), "_isodrop", None)) is not None:
        raise RuntimeError(
            f"{site} has drawn in the forward of an autograd.Function, whose backward now draws "
            "from PyTorch's generator. If that is to repeat the forward, the gradient would be "
            "wrong: recompute with torch.utils.checkpoint. Otherwise draw in the forward, and save "
            f"the numbers. With {site.option('leave', True)}, such noise stays PyTorch's"
        )
