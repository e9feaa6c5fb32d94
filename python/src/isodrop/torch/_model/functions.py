"""Refuses a backward that draws again what its forward drew, as that of a reversible layer does.

Such an autograd.Function restores PyTorch's generator, and counts on the same numbers. But those of
its forward were isodrop's, so its gradient would be wrong.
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
    """For a draw. If it is within a Function's forward, the key will be on in that backward."""
    for node in running():
        if "_isodrop" not in vars(node):
            vars(node)["_isodrop"] = site
            # Autograd puts the key back after each node.
            node.register_prehook(lambda _: converting.switch_key(True))


def check_backward() -> None:
    """For a random operator that a backward pass runs, outside any Scope."""
    if (site := getattr(checkpointing.running_node(), "_isodrop", None)) is not None:
        raise RuntimeError(
            f"{site} has drawn in the forward of an autograd.Function, whose backward now draws "
            "from PyTorch's generator. If that is to repeat the forward, the gradient would be "
            "wrong: recompute with torch.utils.checkpoint. Otherwise draw in the forward, and save "
            f"the numbers. With {site.option('leave', True)}, such noise stays PyTorch's"
        )
