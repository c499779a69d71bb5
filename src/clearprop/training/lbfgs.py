"""L-BFGS: SciPy chooses the steps, and the tuned path computes the loss and its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from clearprop.core.arrays import Array
from clearprop.core.dataset import Dataset
from clearprop.core.device import Trainer
from clearprop.core.optimizers import LBFGS
from clearprop.core.parameters import Parameters
from clearprop.core.step import Step
from clearprop.cpu.trainer import CpuTrainer
from clearprop.training.history import Stop
from clearprop.training.monitor import Monitor
from clearprop.training.settings import Settings


def minimize(
    parameters: Parameters,
    trainer: Trainer,
    data: Dataset,
    settings: Settings,
    step: Step,
    monitor: Monitor,
    report: Callable[[float, float | None], None],
) -> Stop:
    """Each iteration is an epoch, whose recorded loss is the one after it."""
    assert isinstance(settings.optimizer, LBFGS)
    assert isinstance(trainer, CpuTrainer)
    buffer, history, planned = parameters.buffer, monitor.history, settings.epochs_for(len(data))
    places, decays = _unpadded(parameters, step)
    order, no_rate = data.rows[None], np.zeros(1)
    per_weight = step.reduction == "batch_mean"
    divisor = len(data) if per_weight else monitor.divisor(data)
    decays *= step.l2 / (data.total_weight if per_weight else 1)
    accepted = buffer[places]  # SciPy works in float64, and hands back points of this dtype.
    pull = np.empty_like(accepted)
    latest: list[float] = []
    stops: list[Stop] = []

    def tell(rows_done: int = 0) -> None:
        report(history.epochs / planned, latest[0] if latest else None)

    def objective(values: Array) -> float:
        buffer[places] = values
        loss = trainer.run(data, order, no_rate, between=tell)[0, 0] / divisor
        np.multiply(decays, values, out=pull)
        latest[:] = float(loss), float(np.einsum("i,i", pull, values, dtype=float) / 2)
        return sum(latest)

    def gradient(values: Array) -> Array:
        """SciPy asks for it right after the objective at the same point."""
        return np.asarray(pull + trainer.gradient[places])

    def iterated(intermediate_result: Any) -> None:
        accepted[:] = intermediate_result.x
        tell()
        if stop := monitor.record(latest[:1], latest[1:]):
            stops.append(stop)
            raise StopIteration

    options = {"gtol": settings.optimizer.tolerance, "maxiter": planned}
    options["maxfun"] = settings.optimizer.max_evaluations
    if settings.until is not None:  # SciPy's tests of progress would stop far short of it.
        options |= {"gtol": 0, "ftol": 0}
    try:
        result = scipy.optimize.minimize(
            objective,
            accepted.copy(),
            jac=gradient,
            method="L-BFGS-B",
            callback=iterated,
            options=options,
        )
    finally:
        buffer[places] = accepted  # Never a point that the line search was only trying.
    if not history.loss:
        objective(accepted)
        monitor.record(latest[:1], latest[1:])
    history.stalled = not stops and result.status == 2
    return stops[0] if stops else "epochs" if result.status == 1 else "converged"


def _unpadded(parameters: Parameters, step: Step) -> tuple[Array, Array]:
    """A mask of the parameters in the buffer, and each one's factor on the L2 penalty."""
    decays = np.full_like(parameters.buffer, np.nan)
    weights, biases = parameters.views(decays)
    for view, block in zip((*weights, *biases), (*step.weights, *step.biases), strict=True):
        view[...] = block.decay
    places = ~np.isnan(decays)
    return places, decays[places]
