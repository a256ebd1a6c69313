"""The study's operators, by name."""

from scripts.fused_study.fused import Fused
from scripts.fused_study.operators import attention, layers, losses, norms, optimisers, quantisers, routing, sequences

OPERATORS: dict[str, type[Fused]] = {
    kind.name: kind
    for module in (attention, norms, layers, sequences, losses, quantisers, routing, optimisers)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Fused) and "name" in vars(kind)
}
