"""Shows a Scope the random calls that torch.compile would otherwise hide from it."""

import inspect

from torch._higher_order_ops.invoke_subgraph import invoke_subgraph_placeholder

from .replacements import REPLACEMENTS

# What a mode sees of a nested_compile_region while the compiler traces it.
traced_region: object = invoke_subgraph_placeholder


def reveal_builtins() -> None:
    """The compiler shows a mode only those in this set. It lacks dropout_, and in 2.11 rand."""
    from torch._dynamo.variables.torch import get_overridable_functions

    get_overridable_functions().update(filter(inspect.isbuiltin, REPLACEMENTS))
