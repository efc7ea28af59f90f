"""Which of the parts that a config can leave out its kernels need."""

from collections.abc import Iterable

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import Scaling
from zeropoint.errors import InputError, printable
from zeropoint.isa.config import ROUNDINGS, Config
from zeropoint.isa.modes import MacMode, Rounding
from zeropoint.model.model import Model


class LeftOutError(InputError):
    """A program needs what its config leaves out."""


def roundings_of(scaling: Scaling) -> set[str]:
    """Without a shift nothing is rounded, and any mode will do."""
    return {Rounding(mode).label for mode in set(scaling.roundings[scaling.shifts > 0].tolist())}


def needs_of(kernel: Kernel) -> set[str]:
    """By the names of `Config.left_out`."""
    needs = roundings_of(kernel.records.scaling)
    needs |= {"wide_results"} if kernel.result_bytes > 1 else set()
    return needs | ({"lookup_tables"} if kernel.mode == MacMode.LOOKUP else set())


def require_options(model: Model, kernels: Iterable[Kernel], config: Config) -> None:
    first_users: dict[str, int] = {}
    for kernel in kernels if config.left_out else ():
        for name in sorted(needs_of(kernel) & config.left_out):
            first_users.setdefault(name, kernel.layer)
    if not first_users:
        return
    causes, remedies = [], []
    for name, layer in first_users.items():
        is_rounding = name in ROUNDINGS
        origin = model.graph.layers[layer].operator.origin
        causes.append(f"{origin} needs {'the rounding ' * is_rounding}{name}")
        remedies.append(f'add "{name}" to roundings' if is_rounding else f"set {name} = true")
    raise LeftOutError(
        f"{model.name}: {', and '.join(causes)}, which the config {printable(config.name)} leaves "
        f'out; {" and ".join(remedies)} in its file, or run "zeropoint fit" on all your models'
    )
