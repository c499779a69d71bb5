"""What a network is, apart from its weights."""

from dataclasses import dataclass

from clearprop.core.activations import ACTIVATIONS, HIDDEN
from clearprop.core.checks import require_choice, require_count, require_number
from clearprop.core.losses import LOSSES, loss_formulas


@dataclass(frozen=True)
class Architecture:
    sizes: tuple[int, ...]
    """The number of inputs, then the number of neurons in each layer."""
    activations: tuple[str, ...]
    """One for each layer of weights. The last is the output's."""
    loss: str = "squared_error"
    dtype: str = "float32"
    huber_delta: float = 1.0

    def __post_init__(self) -> None:
        if len(self.sizes) < 2:
            raise ValueError(
                "A network needs at least two sizes, its inputs and outputs, as in Network(7, 10)."
            )
        for size in self.sizes:
            require_count("A layer's size", size)
        object.__setattr__(self, "sizes", tuple(map(int, self.sizes)))
        if len(self.activations) != self.depth:
            raise ValueError(
                f"There are {self.depth - 1} hidden layers, but {len(self.activations) - 1} "
                "activations for them."
            )
        for name in self.activations[:-1]:
            require_choice("activation", name, HIDDEN)
        require_choice("output", self.output, ACTIVATIONS)
        require_choice("loss", self.loss, LOSSES)
        require_choice("dtype", self.dtype, ("float32", "float64"))
        require_number("huber_delta", self.huber_delta, positive=True)
        loss_formulas(self.loss, self.output)
        if self.output == "softmax" and self.sizes[-1] == 1:
            raise ValueError("A softmax over one output is always 1. Use output='sigmoid'.")

    @property
    def depth(self) -> int:
        """The number of layers of weights."""
        return len(self.sizes) - 1

    @property
    def output(self) -> str:
        return self.activations[-1]

    def smoothing(self, amount: float) -> tuple[float, float]:
        """Label smoothing as (keep, floor): a target t becomes keep · t + floor."""
        return 1 - amount, amount / (self.sizes[-1] if self.output == "softmax" else 2)
