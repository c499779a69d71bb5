"""What carries over from one call of `train` to the next, so that n short runs equal one long."""

from dataclasses import dataclass, field
from typing import Any

from clearprop.core.dataset import InputForm
from clearprop.core.parameters import Parameters
from clearprop.core.step import Memory, Scaling, Step
from clearprop.cpu.trainer import CpuTrainer

_SPARE_PLANS, _SMALL = 8, 2**20
"""A network of under this many bytes keeps the plans for several batch sizes."""


@dataclass
class State:
    seed: int
    """With the number of an epoch or a step, it fixes the order of rows and the dropout."""
    epochs: int = 0
    memory: Memory | None = None
    _idle: list[tuple[object, CpuTrainer]] = field(default_factory=list, repr=False, compare=False)

    def memory_for(self, parameters: Parameters, step: Step) -> Memory | None:
        """The optimiser's memory, which starts afresh when the rule changes.

        Its scales start afresh when something else has changed the first layer.
        """
        if step.update and (self.memory is None or self.memory.rule != step.update.rule):
            self.memory = Memory(parameters, step.update.rule)
        if step.input_scale and self.memory:
            scaling = self.memory.scaling
            if not (scaling and scaling.explains(parameters)):
                self.memory.scaling = Scaling(parameters.layers[0], parameters.buffer)
        return self.memory

    def take_trainer(
        self, parameters: Parameters, step: Step, form: InputForm, threads: int | None
    ) -> tuple[object, CpuTrainer]:
        """A CPU trainer for this step, and the key under which `keep` saves it for the next call.

        Planning takes longer than a short run, such as a single row of online learning.
        """
        key = parameters, step, self.memory_for(parameters, step), form, threads
        # Comparing keys is quicker than hashing them: their parts are mostly the same objects.
        for at in reversed(range(len(self._idle))):
            if self._idle[at][0] == key:
                return self._idle.pop(at)
        del self._idle[: -_SPARE_PLANS if parameters.buffer.nbytes < _SMALL else None]
        return key, CpuTrainer(parameters, step, self.memory, form, threads)

    def keep(self, key: object, trainer: CpuTrainer) -> None:
        self._idle.append((key, trainer))

    def forget(self) -> None:
        """Drop the optimiser's memory and the scratch memory."""
        self.memory = None
        self._idle.clear()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": []}
