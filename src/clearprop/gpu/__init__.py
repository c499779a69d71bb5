"""Training on an NVIDIA GPU. Its libraries are an extra, and are imported on first use."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from clearprop.core.device import Trainer
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory, Step
from clearprop.extras import require_extra


def training(
    parameters: Parameters, step: Step, memory: Memory, device: str, precision: str, watched: bool
) -> AbstractContextManager[Trainer]:
    """A trainer, whose `memory` is brought up to date at the end, or if `watched` all along."""
    _require_libraries()
    from clearprop.gpu.trainer import GpuTrainer

    return GpuTrainer(parameters, step, memory, device, precision, watched)


def in_lockstep[Result](
    calls: Sequence[Callable[[], Result]],
    between: Callable[[], None],
    finished: Callable[[int, Result], None],
) -> None:
    """Make calls that train on a GPU, with their launches shared. `finished` gets each result."""
    _require_libraries()
    from clearprop.gpu.lockstep import Lockstep

    Lockstep(len(calls), between).run(calls, finished)


def require(device: str) -> None:
    """Raise, with the cause, unless this GPU can be used."""
    _require_libraries()
    from clearprop.gpu.device import Gpu

    Gpu(device)


def _require_libraries() -> None:
    for library in ("torch", "triton", "greenlet"):
        require_extra("gpu", library)
