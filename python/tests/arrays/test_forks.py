"""Forked workers finish, whatever threads and locks their parent had."""

import os
import subprocess
import sys

import pytest

import isodrop
import reference

# Each scene is a fresh process, since what matters is which library has started threads first.
PRELUDE = """
import multiprocessing, threading

def draw():
    import isodrop
    print(isodrop.bits(isodrop.Key(3), 150_000).sum(), flush=True)

def add():
    import torch
    print(int((torch.ones(2**20) + 1).sum()), flush=True)

def in_child(*steps):
    child = multiprocessing.get_context("fork").Process(target=lambda: [s() for s in steps])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0, "the child hung or failed"
"""
DRAW, ADD = reference.words(isodrop.Key(3), (150_000,)).sum(), 2**21


def run(scene):
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", PRELUDE + scene], env=environment)
    return [int(line) for line in output.split()]


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("add(); in_child(draw); draw(); in_child(draw)", [ADD, DRAW, DRAW, DRAW]),
        ("draw(); in_child(add, draw); add()", [DRAW, ADD, DRAW, ADD]),
        ("import torch; draw(); in_child(add, draw); draw()", [DRAW, ADD, DRAW, DRAW]),
        ("draw(); in_child(draw, lambda: in_child(draw))", [DRAW, DRAW, DRAW]),
    ],
)
def test_thread_pools(scene, expected):
    assert run(scene) == expected


def test_generator_that_another_thread_is_using():
    scene = """
import isodrop
generator, inside, forked = isodrop.Generator(3), threading.Event(), threading.Event()

class Stalls:
    def __float__(self):
        inside.set()
        forked.wait()
        return 1.0

thread = threading.Thread(target=lambda: isodrop.uniform(generator, 9, hi=Stalls()), daemon=True)
thread.start()
inside.wait()
in_child(lambda: print(isodrop.bits(generator, 150_000).sum(), flush=True))
forked.set()
thread.join()
print(generator.key.offset)
"""
    assert run(scene) == [DRAW, 9]


def test_large_draw_uses_threads_but_importing_loads_no_runtime():
    scene = """
import os, re, numpy
threads = lambda: len(os.listdir("/proc/self/task"))
runtimes = lambda: len(set(re.findall("/lib[gi]?omp.*", open("/proc/self/maps").read())))
before = threads(), runtimes()
import isodrop
print(threads() - before[0], runtimes() - before[1])
draw()
print(threads() - before[0], runtimes())
"""
    assert run(scene) == [0, 0, DRAW, 1, 1]
