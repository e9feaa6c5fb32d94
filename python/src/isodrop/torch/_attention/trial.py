"""Asks the installed Triton whether it can compile for a GPU, by having it compile a small kernel.

A list of GPUs would go stale: Triton 3.6 lacks gfx906 and sm_110, and 3.9 lacks gfx1030 instead.
"""

import warnings

import torch
import triton
import triton.language as tl


@triton.jit
def _square(matrix):
    places = matrix + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    values = tl.load(places)
    tl.store(places, tl.dot(values, values).to(values.dtype))


def compiles_for(device: torch.device) -> bool:
    try:
        with torch.cuda.device(device):
            target = triton.runtime.driver.active.get_current_target()  # it needs a C compiler
        source = triton.compiler.ASTSource(_square, {"matrix": "*bf16"})
        triton.compile(source, target, {"enable_fp_fusion": True})  # unset, Triton 3.9 warns
    except Exception as error:  # each of its stages has exceptions of its own
        warnings.warn(
            f"Triton {triton.__version__} cannot compile for {device}, so isodrop's attention goes "
            f"by blocks there, which is slower: {error}",
            stacklevel=1,
        )
        return False
    return True
