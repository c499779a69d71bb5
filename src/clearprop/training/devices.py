"""Gives the training loop a trainer on the device that the settings name."""

from collections.abc import Iterator
from contextlib import contextmanager

from clearprop import gpu
from clearprop.core.dataset import Dataset, form_of
from clearprop.core.device import Trainer
from clearprop.core.parameters import Parameters
from clearprop.core.step import Step
from clearprop.cpu.threads import helper_pool
from clearprop.training.settings import Settings
from clearprop.training.state import State


@contextmanager
def trainer_for(
    parameters: Parameters,
    state: State,
    data: Dataset,
    settings: Settings,
    step: Step,
    watched: bool,
) -> Iterator[Trainer]:
    """If `watched`, the state may be read between epochs, so a GPU must keep it up to date."""
    if settings.device == "cpu":
        key, trainer = state.take_trainer(parameters, step, form_of(data.inputs), settings.threads)
        with helper_pool.training():
            yield trainer
        if not step.input_scale:  # A trainer with a scale holds its own copy of the first layer.
            state.keep(key, trainer)
    else:
        memory, where = state.memory_for(parameters, step), (settings.device, settings.precision)
        assert memory is not None
        with gpu.training(parameters, step, memory, *where, watched) as on_gpu:
            yield on_gpu
