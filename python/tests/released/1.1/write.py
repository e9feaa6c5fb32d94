"""Wrote the other files of this folder, with isodrop 1.1.0 and PyTorch 2.11. None may change."""

import functools
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

import isodrop
import isodrop.torch as iso

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
import uses  # noqa: E402


def transformer():
    """Sequence first, and stored in the middle of a step."""
    model = iso.convert(nn.TransformerEncoderLayer(8, 2, 8, dropout=0.3), seed=2**63 + 5)
    iso.set_batch(model, 4, [1, 2])
    model(torch.ones(5, 2, 8))
    return model


def layers():
    """With no seed, and never trained."""
    inner = nn.Sequential(nn.Linear(8, 8), iso.Dropout(0.2), nn.Dropout1d(0.3))
    model = nn.Sequential(inner, nn.AlphaDropout(0.2), nn.Dropout(0.2))
    return iso.convert(model, batch_axis={"1": 1, "2": None})


def part():
    model = nn.Sequential(nn.Dropout(), nn.Sequential(nn.Linear(8, 8), nn.Dropout()))
    return iso.convert(model, seed=3)[1]


def replaced_forward():
    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout())
    model[1].forward = functools.partial(nn.Dropout.forward, model[1])
    return iso.convert(model, seed=4)


class Traced(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.drop = nn.Linear(8, 8), nn.Dropout()

    def forward(self, x):
        return F.dropout(self.drop(self.linear(x)), 0.2)


def graph_module():
    return iso.convert(torch.fx.symbolic_trace(Traced()), seed=6)


def added_layer():
    """The new dropout draws in the name of the model, which calls it."""
    model = graph_module()
    model.linear = nn.Sequential(model.linear, nn.Dropout())
    return model


class Program(nn.Module):
    """Has every operator that an exported program can hold."""

    def forward(self, x, key, ids):
        rows = {"global_shape": (99, 2, 4, 8), "ids": {0: ids}}
        shard = {"global_shape": (3, 5, 4, 9), "origin": (0, 2, 0, 1)}
        attend = functools.partial(iso.scaled_dot_product_attention, x, x, x, dropout_p=0.3)
        return torch.stack(
            [
                iso.dropout(x, 0.3),
                iso.dropout2d(x, 0.4),
                iso.alpha_dropout(x, 0.2, training=True),
                iso.dropout(x, 0.3, key=isodrop.Key(2**63 + 5, 1, 3), **shard),
                iso.dropout(x, 0.3, key=key, **rows),
                iso.dropout(x, 0.3, key=isodrop.Key(1), device_key=key, shared_axes=[2]),
                iso.bias_dropout_add(x.bfloat16(), x[0, 0, 0], x, 0.3),
                x * iso.mask(x.shape, 0.3, key=key),
                attend(is_causal=True),
                attend(key=key, global_shape=(99, 2, 4, 4), ids={0: ids}),
            ]
        )


def main():
    assert isodrop.__version__ == "1.1.0"
    torch.manual_seed(0)
    results = {}
    for build in (transformer, layers, part, replaced_forward, graph_module, added_layer):
        file = HERE / f"{build.__name__}.pt"
        torch.save(build(), file)
        model = torch.load(file, weights_only=False)
        results[file.name] = {"train": uses.train(model), "fill": uses.fill(model)}

    program = torch.export.export(Program(), uses.program_inputs())
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds the paths of the machine that exports
    with (HERE / "program.pt2").open("wb") as file:
        torch.export.save(program, file)
    results["program.pt2"] = uses.run(torch.export.load(HERE / "program.pt2"))
    torch.save(results, HERE / "results")


if __name__ == "__main__":
    main()
