"""What the package imports, what it does without a private name of PyTorch, and what it patches."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import isodrop
import isodrop.torch as iso

ROOT = Path(isodrop.__file__).parent


def imported_by(path):
    """The package's files that it imports, also within functions."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                places = [source / alias.name, source]
                files = [f for p in places for f in (p.with_suffix(".py"), p / "__init__.py")]
                if "_native" not in (alias.name, node.module):
                    yield next(file for file in files if file.exists())


def test_no_import_cycle():
    imports = {path: set(imported_by(path)) for path in ROOT.rglob("*.py")}
    assert ROOT / "_keys.py" in imports[ROOT / "_call.py"]
    graphlib.TopologicalSorter(imports).prepare()


# Each feature, on values that do not depend on the others. It prints them, or its error.
FEATURES = """
import isodrop
from torch.utils.checkpoint import checkpoint
KEY, x = isodrop.Key(1), torch.ones(2, 16, requires_grad=True)

def layer(t=x):
    import isodrop.torch
    return isodrop.torch.dropout(t, key=KEY)

def model():
    import isodrop.torch as iso
    converted = iso.convert(torch.nn.Dropout(), seed=0)
    for _ in range(2):
        iso.set_batch(converted, 0, range(2))
        y = converted(x)
    return y

def weights():
    import isodrop.torch as iso
    with iso.initializing(linear := torch.nn.Linear(2, 2), seed=0):
        linear.reset_parameters()
    return linear.weight

for name, feature in {
    "arrays": lambda: isodrop.dropout(x.detach(), 0.5, KEY),
    "layer": layer,
    "checkpoint": lambda: checkpoint(layer, x, use_reentrant=False),
    "vmap": lambda: torch.vmap(layer)(x),
    "model": model,
    "weights": weights,
}.items():
    try:
        print(name, feature().tolist())
    except RuntimeError as error:
        print(name, error)
"""


def features_after(statement):
    script = f"import torch, torch._dynamo\n{statement}\n{FEATURES}"
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    return dict(line.split(" ", 1) for line in lines)


@pytest.fixture(scope="module")
def intact():
    return features_after("")


@pytest.mark.parametrize(
    ("name", "stopped"),
    [
        ("torch._higher_order_ops.wrap.tag_activation_checkpoint", []),
        ("torch.utils.checkpoint._StopRecomputationError", ["checkpoint", "vmap"]),
        ("torch._subclasses.functional_tensor.FunctorchFunctionalizeAPI", ["vmap"]),
        ("torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS", ["model", "weights"]),
        (
            "torch._C._autograd._get_sequence_nr",
            ["layer", "checkpoint", "vmap", "model", "weights"],
        ),
    ],
)
def test_a_missing_private_name_stops_only_its_feature(name, stopped, intact):
    results = features_after(f"del {name}")
    for feature in stopped:
        assert "It supports PyTorch 2.11 to 2.16" in results.pop(feature)
    assert results == {feature: intact[feature] for feature in intact if feature not in stopped}


def test_array_functions_load_none_of_the_compilers_names():
    script = (
        "import sys, torch, isodrop; isodrop.dropout(torch.ones(4), 0.5, isodrop.Generator(1));"
        "print(*[name for name in sys.modules if name.startswith('isodrop._compat.')]);"
        "assert 'torch._dynamo' not in sys.modules"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(loaded) <= {"isodrop._compat.arrays", "isodrop._compat.distributed"}


def test_initializing_undoes_its_patches():
    timm = pytest.importorskip("timm.layers.weight_init")
    before, layer = (dict(vars(torch.nn.init)), dict(vars(timm))), torch.nn.Linear(2, 2)
    with iso.initializing(layer, seed=0):
        with pytest.raises(RuntimeError), iso.initializing(layer, seed=1):
            torch.randn(2)
        assert vars(timm) != before[1]
        timm.trunc_normal_(layer.weight)
    assert (vars(torch.nn.init), vars(timm)) == before
