"""Adapts Triton's interpreter, which runs kernels on the CPU, to the tests of attention."""

import dataclasses

import numpy as np
from triton.runtime import interpreter

from isodrop.torch._attention import kernels


def _storages(argument):
    if isinstance(argument, tuple):
        for part in argument:
            yield from _storages(part)
    elif hasattr(argument, "untyped_storage"):
        storage = argument.untyped_storage()
        yield range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def check_addresses(monkeypatch):
    """Each load and store must stay inside one argument. On a GPU a stray one may be a fault."""
    storages = []

    def note(*arguments, **_):
        storages[:] = _storages(arguments)

    def check(pointers, mask):
        used = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        if used.size:
            first, last = int(used.min()), int(used.max())
            assert any(first in storage and last in storage for storage in storages)

    builder = interpreter.interpreter_builder
    load, store = builder.create_masked_load, builder.create_masked_store

    def checked_load(pointers, mask, *others):
        check(pointers, mask)
        return load(pointers, mask, *others)

    def checked_store(pointers, values, mask, *others):
        check(pointers, mask)
        return store(pointers, values, mask, *others)

    monkeypatch.setattr(builder, "create_masked_load", checked_load)
    monkeypatch.setattr(builder, "create_masked_store", checked_store)
    for kernel in (kernels.forward, kernels.backward_queries, kernels.backward_keys, kernels.pack):
        monkeypatch.setattr(kernel, "pre_run_hooks", [note])


def hurry(monkeypatch):
    """Leaves out work that has no effect, and takes over half of the interpreter's time."""
    builder = interpreter.interpreter_builder
    options = dataclasses.replace(builder.options, sanitize_overflow=False)  # only for debug builds
    monkeypatch.setattr(builder, "options", options)
    call, prepared = interpreter.InterpretedFunction.__call__, set()

    def prepare_each_module_once(function, *arguments, **keywords):
        if function.fn.__module__ in prepared:
            return function.rewrite()(*arguments, **keywords)
        prepared.add(function.fn.__module__)
        return call(function, *arguments, **keywords)

    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", prepare_each_module_once)


def allow_new_numpy(monkeypatch):
    """Triton 3.6 takes int() of a vector of one element, which current NumPy refuses."""
    patch_tensor = interpreter._patch_lang_tensor

    def with_index(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", with_index)
