"""Compiles the attention kernels for GPUs that need not exist, as real calls would launch them."""

import re
import types

import torch
import triton
from triton.backends.compiler import GPUTarget

from attention_cases import CASES
from attention_reference import with_gradients
from isodrop.torch._attention import kernels, launching, operators, tuning

# The target, its matrix instruction, and the shared memory of the smallest GPU that runs its code.
TARGETS = {
    "sm_90": (GPUTarget("cuda", 90, 32), "wgmma", 227 * 1024),
    "sm_80": (GPUTarget("cuda", 80, 32), "mma.sync", 99 * 1024),
    "gfx942": (GPUTarget("hip", "gfx942", 64), "v_mfma", 64 * 1024),
}
# Together they have every kind of mask, and the tiles that need most shared memory.
NAMES = {
    "sm_90": ["causal, whole tiles", "padding", "float32 bias"],
    "sm_80": ["float32 bias"],
    "gfx942": ["grouped", "padding", "float32 bias"],
}


def check_parameters(kernel, arguments):
    """A repeated launch must pass the parameters that the kernel's PTX declares."""
    entry = re.search(r"\.entry \w+\((.*?)\)", kernel.asm["ptx"], re.DOTALL)[1]
    declared = re.findall(r"\.param \.(\w+)( \.ptr)?", entry)
    letters = {("u64", True): "K", ("u32", False): "i", ("u64", False): "l", ("f32", False): "f"}
    passed = launching.parameters(kernel, arguments)
    assert [letter for letter, _ in passed] == [letters[t, bool(ptr)] for t, ptr in declared]
    assert not kernel.metadata.global_scratch_size
    assert not kernel.metadata.instrumentation_mode


def compile_instead_of_running(patch, target):
    """Returns the list that later launches add their compiled kernels to."""
    driver = types.SimpleNamespace(
        get_current_device=lambda: target.arch,  # Triton caches kernels by device
        get_current_stream=lambda _: 0,
        get_current_target=lambda: target,
    )
    patch.setattr(triton.runtime.driver, "_active", driver)
    patch.setattr(operators, "_runs_kernels", lambda _: True)
    patch.setattr(tuning, "is_hopper", lambda _: target.arch == 90)
    compiled = []
    for kernel in (kernels.forward, kernels.backward_queries, kernels.backward_keys, kernels.pack):

        def run(*arguments, warmup, real=kernel.run, **options):
            compiled.append(real(*arguments, warmup=True, **options))
            if target.backend == "cuda":
                check_parameters(compiled[-1], arguments)

        patch.setattr(kernel, "run", run)
    return compiled


def check(patch, name):
    target, instruction, shared_memory = TARGETS[name]
    compiled = compile_instead_of_running(patch, target)
    for case in (CASES[case_name] for case_name in NAMES[name]):
        with_gradients(case.ours, *case.tensors(torch.bfloat16, "cpu"))
    products = [kernel for kernel in compiled if kernel.name != "pack"]
    assert len(products) == 3 * len(NAMES[name])
    for kernel in products:
        print(kernel.name, kernel.metadata.shared, "bytes of shared memory")
        assert instruction in kernel.asm["ptx" if target.backend == "cuda" else "amdgcn"]
        assert kernel.metadata.shared <= shared_memory
