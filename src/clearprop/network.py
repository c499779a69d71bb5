"""`Network`: the interface for learners, researchers and small models."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from clearprop.core.architecture import Architecture
from clearprop.core.arrays import Array, as_numbers
from clearprop.core.checks import require_count, require_number
from clearprop.core.dataset import Dataset
from clearprop.core.optimizers import Optimizer
from clearprop.core.parameters import Parameters
from clearprop.cpu.predictor import Predictor
from clearprop.cpu.scan import scan_finite
from clearprop.explain.methods import Explainable
from clearprop.explain.trace import Trace
from clearprop.model import Model, Target
from clearprop.training import loop
from clearprop.training.history import History
from clearprop.training.schedules import Schedule
from clearprop.training.settings import Settings
from clearprop.training.state import State

Validation = float | tuple[Any, ...] | ArrayLike | None


class Network(Explainable):
    """A fully connected network. `Network(12, 3, 2)` has 12 inputs, 3 hidden neurons, 2 outputs.

    Args:
        activation: For all hidden layers, or one for each: "sigmoid", "tanh", "relu",
            "leaky_relu", "selu", "silu", "mish" or "identity".
        output: The last layer's activation: any of those, "softmax" or "exp".
        loss: "squared_error" (half of it), "absolute_error", "huber", "cross_entropy" (for a
            softmax or sigmoid output) or "poisson" (for an exp output).
        dtype: "float32" or "float64".
        seed: Fixes the initial weights, the order of rows and the dropout.
        init: "scaled" suits any width. "normal" draws weights and biases from N(0, 1).
        huber_delta: The error at which Huber's loss turns from squared to linear.
    """

    def __init__(
        self,
        *sizes: int,
        activation: str | Sequence[str] = "sigmoid",
        output: str = "sigmoid",
        loss: str = "squared_error",
        dtype: DTypeLike = "float32",
        seed: int | None = None,
        init: Literal["scaled", "normal"] = "scaled",
        huber_delta: float = 1.0,
    ) -> None:
        hidden = [activation] * (len(sizes) - 2) if isinstance(activation, str) else activation
        dtype = (
            dtype
            if isinstance(dtype, str)
            else np.dtype("float32" if dtype is None else dtype).name
        )
        architecture = Architecture(sizes, (*hidden, output), loss, dtype, huber_delta)
        if seed is not None:
            require_count("seed", seed, least=0)
        rng = np.random.default_rng(seed)
        state = State(int(rng.integers(2**62)))
        self._hold(Parameters.random(architecture, init, rng), state)

    def _hold(self, parameters: Parameters, state: State) -> None:
        self.parameters, self.state, self._predict = parameters, state, Predictor(parameters)

    @classmethod
    def around(cls, parameters: Parameters, state: State) -> Network:
        """A network that shares these parameters and this training state."""
        network = cls.__new__(cls)
        network._hold(parameters, state)
        return network

    @classmethod
    def from_weights(
        cls, weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], **keywords: Any
    ) -> Network:
        """A network with copies of `weights[l][neuron, input]` and `biases[l][neuron]`."""
        shapes = [as_numbers(matrix, f"weights[{at}]").shape for at, matrix in enumerate(weights)]
        if not shapes or any(len(shape) != 2 for shape in shapes):
            raise ValueError("weights must be a list with a (neurons, inputs) matrix a layer.")
        network = cls(shapes[0][1], *(neurons for neurons, _ in shapes), **keywords)
        network.weights, network.biases = weights, biases
        return network

    @property
    def architecture(self) -> Architecture:
        return self.parameters.architecture

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.architecture.sizes

    @property
    def weights(self) -> list[Array]:
        """`weights[l][neuron, input]`. These are live views: edit them, or assign to copy in."""
        return self.parameters.weights

    @weights.setter
    def weights(self, values: Sequence[ArrayLike]) -> None:
        self.parameters.weights[:] = values

    @property
    def biases(self) -> list[Array]:
        """`biases[l][neuron]`, live like the weights."""
        return self.parameters.biases

    @biases.setter
    def biases(self, values: Sequence[ArrayLike]) -> None:
        self.parameters.biases[:] = values

    def __call__(self, x: Any, threads: int | None = None) -> Array:
        """The outputs: (outputs,) for one row (inputs,), or (rows, outputs) for (rows, inputs)."""
        return self._predict(x, threads)

    def train(
        self,
        X: Any,
        Y: ArrayLike,
        *,
        optimizer: Optimizer | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        reduction: Literal["mean", "sum"] = "mean",
        shuffle: bool = True,
        until: float | None = None,
        row_weights: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        validation: Validation = None,
        patience: float | None = None,
        time_limit: float | None = None,
        schedule: str | Schedule = "constant",
        l2: float = 0.0,
        dropout: float | Sequence[float] = 0.0,
        label_smoothing: float = 0.0,
        input_scale: bool = False,
        rate_factors: Mapping[str, float] | None = None,
        decay_factors: Mapping[str, float] | None = None,
        callback: Callable[[History], object] | None = None,
        record: bool = False,
        progress: bool | None = None,
        threads: int | None = None,
        device: str = "cpu",
        precision: Literal["tf32", "full"] = "tf32",
    ) -> History:
        """Train the network in place. A later call carries on, with the optimiser's memory.

        Args:
            X: (rows, inputs), dense or a SciPy sparse matrix.
            Y: (rows, outputs) targets, or (rows,) class labels from 0 to outputs − 1.
            optimizer: By default Adam, at a rate from 0.03 for narrow networks to 0.001.
            epochs: The most passes over the rows. By default 20 to 3,000, more for fewer rows,
                and 30 times that with `until`.
            batch_size: Rows to an update. By default 32, or all rows for RPROP and LBFGS.
            reduction: Whether losses and gradients are averaged or summed over rows.
            shuffle: Whether each epoch takes the rows in a new order.
            until: Stop once the loss over all training rows is at most this.
            row_weights: (rows,) factors on each row's loss.
            rows: The numbers, or a mask, of the rows to learn from. Nothing is copied.
            validation: Rows whose loss is recorded after each epoch: a tuple `(X, Y)` or
                `(X, Y, row_weights)`; or a share, numbers or a mask of rows to hold out of X.
            patience: Stop after this many epochs without a lower validation loss, and go back
                to the best epoch's weights. `math.inf` only goes back.
            time_limit: Stop at the end of the epoch in which this many seconds have passed.
            schedule: "constant", "linear", "cosine", "exponential", "one_cycle", or a function
                from an array of progress values in [0, 1) to factors on the rate.
            l2: Adds l2 / 2 · Σ w² to each batch's objective.
            dropout: The share of activations to drop, in all hidden layers or in each.
            label_smoothing: The share of each target to spread evenly, for cross-entropy.
            input_scale: Learn a scale for each input too, folded into the first layer.
            rate_factors: Factors on the rate by block: "weights", "biases", "input_scale", or
                one layer's, such as "weights[0]".
            decay_factors: The same for `l2` and AdamW's decay. The biases' default is 0.
            callback: Called with the history after each epoch. A true result stops training.
            record: Keep up to 64 snapshots of the weights, which `explain` replays.
            progress: Show a bar. By default only on long runs at a terminal.
            threads: The most threads to use. The result does not depend on it.
            device: "cpu", or "cuda" or "cuda:1" for an NVIDIA GPU.
            precision: Of float32 products on a GPU. "tf32" keeps 10 bits of their factors.

        Raises:
            DivergenceError: If training blows up. The network keeps earlier, finite weights.
        """
        keywords = dict(locals())
        del keywords["self"], keywords["X"], keywords["Y"]
        return self._prepare(X, Y, {}, **keywords)(None)

    def _prepare(
        self,
        X: Any,
        Y: ArrayLike,
        checked: dict[object, Dataset],
        row_weights: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        validation: Validation = None,
        **keywords: Any,
    ) -> Callable[[loop.Report | None], History]:
        """Check everything, and return the run. Networks share the arrays in `checked`."""
        settings, architecture = Settings.of(**keywords), self.architecture

        def check(X: Any, Y: ArrayLike, weights: ArrayLike | None = None) -> Dataset:
            ends = architecture.sizes[0], architecture.sizes[-1]
            key = id(X), id(Y), id(weights), ends, architecture.dtype, architecture.loss
            if key not in checked:
                finite = partial(scan_finite, threads=settings.threads)
                checked[key] = Dataset.of(architecture, X, Y, weights, finite)
            return checked[key]

        data, held_out = check(X, Y, row_weights), None
        if rows is not None:
            data = data.subset(rows)
        if isinstance(validation, tuple):
            if len(validation) not in (2, 3):
                raise ValueError("A validation tuple must be (X, Y) or (X, Y, row_weights).")
            try:
                held_out = check(*validation)
            except ValueError as error:
                raise ValueError(f"In validation: {error}") from None
        elif validation is not None:
            if isinstance(validation, Real):
                require_number("validation", validation, positive=True, below=1)
                order = np.random.default_rng(self.state.seed).permutation(data.rows)
                validation = np.sort(order[: max(round(len(data) * float(validation)), 1)])
            held_out = data.subset(validation, "validation")
            rest = data.rows[~np.isin(data.rows, held_out.rows, kind="table")]
            data = data.subset(rest, "What validation leaves")
        return partial(loop.train, self.parameters, self.state, data, settings, held_out, None)

    def stepped(self, trace: Trace, rate: float) -> Network:
        """A new network, one step of gradient descent along `trace`. This one is unchanged."""
        state = State(self.state.seed, self.state.epochs)
        return self.around(trace.stepped(self.parameters, rate), state)

    def to_model(self) -> Model:
        """This network as plain data, sharing its weights. Its predictions are its raw outputs."""
        return Model((self.parameters,), Target("regression"))

    def reset_optimizer(self) -> None:
        """Make the next `train` start without momentum or step sizes, as suits a new task."""
        self.state.forget()

    def dump(self) -> str:
        """Each neuron's weights and bias as text, layer by layer."""
        lines = []
        for index, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            neurons, inputs = weights.shape
            activation = self.architecture.activations[index]
            lines.append(f"layer {index}: {inputs} inputs, {neurons} {activation} neurons")
            for neuron, (row, bias) in enumerate(zip(weights, biases, strict=True)):
                numbers = " ".join(f"{weight:7.2f}" for weight in row)
                lines.append(f"  {neuron:>{len(str(neurons - 1))}}: {numbers}   bias {bias:7.2f}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        architecture = self.architecture
        *hidden, output = architecture.activations
        parts = [str(size) for size in self.sizes]
        if hidden:
            parts.append(f"activation={hidden[0] if len(set(hidden)) == 1 else hidden!r}")
        parts += [f"output={output!r}", f"loss={architecture.loss!r}"]
        return f"Network({', '.join(parts)}, dtype={architecture.dtype!r})"


def train_many(
    networks: Sequence[Network],
    X: Any,
    Y: ArrayLike,
    *,
    each: Sequence[Mapping[str, Any]] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    device: str = "cpu",
    **keywords: Any,
) -> list[History]:
    """Train independent networks side by side, with the results that `train` would give each.

    `keywords` are `Network.train`'s, for all. `each[i]` holds those for `networks[i]` alone, such
    as its `rows`, `validation` or `optimizer`. On the CPU, callbacks run on worker threads.
    On a GPU, networks of one architecture and batch size share their launches. With a Dask client
    they train on its workers, unless one has a callback, whose effects would stay there.
    """
    from clearprop.training.many import side_by_side

    each = [{}] * len(networks) if each is None else each
    if len(each) != len(networks):
        raise ValueError(f"each has {len(each)} entries for {len(networks)} networks.")
    if len({id(network.parameters) for network in networks}) < len(networks):
        raise ValueError("The same network appears twice in networks.")
    checked: dict[object, Dataset] = {}
    runs = [
        network._prepare(X, Y, checked, **{"threads": threads, "device": device, **keywords, **own})
        for network, own in zip(networks, each, strict=True)
    ]
    here = any({**keywords, **own}.get("callback") for own in each)

    def take_over(index: int, trained: tuple[History, Network]) -> None:
        own, copy = networks[index], trained[1]
        if copy is not own:
            own.parameters.buffer[:] = copy.parameters.buffer
            own.state.epochs, own.state.memory = copy.state.epochs, copy.state.memory

    calls = [partial(_with_network, *pair) for pair in zip(runs, networks, strict=True)]
    trained = side_by_side(calls, threads, progress, device, take_over, here)
    return [history for history, _ in trained]


def _with_network(
    run: Callable[[loop.Report], History], network: Network, report: loop.Report
) -> tuple[History, Network]:
    return run(report), network
