"""Each library's fastest way to train a workload. A peer returns (run an epoch, its steps).

Every epoch shuffles the rows. Compilation and set-up are left out.
"""

import ctypes
import ctypes.util
import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from benchmarks.workloads import Workload

Epoch = tuple[Callable[[], object], int]


def _few_steps(workload: Workload) -> tuple[np.ndarray, np.ndarray, int]:
    """Libraries that pay for Python at every step get a shorter epoch, to keep the run short."""
    steps = min(workload.steps, max(int(2e10 / workload.flops), 8), 300)
    return *workload.data(steps * workload.batch), steps


def scikit_learn(workload: Workload, threads: int) -> Epoch:
    from sklearn.neural_network import MLPClassifier
    from threadpoolctl import ThreadpoolController

    X, y, steps = _few_steps(workload)
    model = MLPClassifier(
        workload.sizes[1:-1],
        "logistic" if workload.online else "relu",
        solver="sgd" if workload.online else "adam",
        momentum=0,
        nesterovs_momentum=False,
        alpha=0,
        batch_size=workload.batch,
        learning_rate_init=workload.rate,
    )
    model.partial_fit(X, y, classes=range(workload.sizes[-1]))
    blas = ThreadpoolController()

    def epoch() -> None:
        with blas.limit(limits=threads), warnings.catch_warnings(action="ignore"):
            model.partial_fit(X, y)

    return epoch, steps


def pytorch(workload: Workload, threads: int) -> Epoch:
    import torch

    *arrays, steps = _few_steps(workload)
    X, y = map(torch.from_numpy, arrays)
    layers = []
    for inputs, neurons in pairwise(workload.sizes):
        activation = torch.nn.Sigmoid() if workload.online else torch.nn.ReLU(inplace=True)
        layers += [torch.nn.Linear(inputs, neurons), activation]
    model = torch.nn.Sequential(*layers[:-1])
    kind = torch.optim.SGD if workload.online else torch.optim.Adam
    optimizer = kind(model.parameters(), workload.rate, fused=True)

    def epoch() -> None:
        torch.set_num_threads(threads)
        order = torch.randperm(len(X))
        batches = zip(X[order].split(workload.batch), y[order].split(workload.batch), strict=True)
        for inputs, labels in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()

    return epoch, steps


def jax_epoch(workload: Workload, unroll: int, losses: bool = False) -> Callable:
    """(state, X, y, (steps, batch) row numbers) → (state, each step's loss if asked for)."""
    import jax
    import jax.numpy as jnp

    activation = jax.nn.sigmoid if workload.online else jax.nn.relu

    def loss(parameters, x, labels):
        for weights, biases in parameters:
            z = x @ weights + biases
            x = activation(z)
        return -(jax.nn.log_softmax(z) * jax.nn.one_hot(labels, z.shape[1])).sum() / len(z)

    def epoch(state, X, y, order):
        def step(state, rows):
            w, m, v, t = state
            value, g = jax.value_and_grad(loss)(w, X[rows], y[rows])
            value = value if losses else None
            if workload.online:
                return (jax.tree.map(lambda w, g: w - workload.rate * g, w, g), m, v, t), value
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
            rate = workload.rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            w = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), w, m, v)
            return (w, m, v, t + 1), value

        return jax.lax.scan(step, state, order, unroll=unroll)

    return epoch


def jax_start(workload: Workload) -> tuple:
    """The weights, Adam's moments and the number of the next step."""
    import jax
    import jax.numpy as jnp

    net = workload.network()
    start = [(jnp.array(w.T), jnp.array(b)) for w, b in zip(net.weights, net.biases, strict=True)]
    moments = [None if workload.online else jax.tree.map(jnp.zeros_like, start) for _ in "mv"]
    return start, *moments, jnp.float32(1)


def jax(workload: Workload, unroll: int) -> Epoch:
    """A whole epoch in one `jit`, with `lax.scan`. NumPy draws the order, being faster at it."""
    import jax

    X, y = map(jax.numpy.asarray, workload.data())
    compiled = jax.jit(jax_epoch(workload, unroll), donate_argnums=0)
    state, rng = jax_start(workload), np.random.default_rng(0)

    def run() -> None:
        nonlocal state
        order = rng.permutation(len(X)).astype(np.int32).reshape(-1, workload.batch)
        state, _ = jax.block_until_ready(compiled(state, X, y, order))

    return run, workload.steps


def fann(workload: Workload) -> Epoch | None:
    """One row at a time, inside the library. It has no softmax: sigmoids and squared error."""
    if not workload.online or not (path := ctypes.util.find_library("floatfann")):
        return None
    library, pointer = ctypes.CDLL(path), ctypes.c_void_p
    library.fann_create_standard_array.restype = library.fann_create_train.restype = pointer
    sizes = (ctypes.c_uint * len(workload.sizes))(*workload.sizes)
    network = pointer(library.fann_create_standard_array(len(sizes), sizes))
    library.fann_set_training_algorithm(network, 0)  # FANN_TRAIN_INCREMENTAL
    library.fann_set_learning_rate(network, ctypes.c_float(workload.rate))

    class TrainData(ctypes.Structure):
        rows = ctypes.POINTER(ctypes.POINTER(ctypes.c_float))
        _fields_ = (
            *(("errno", ctypes.c_int), ("log", pointer), ("message", pointer)),
            *(("counts", ctypes.c_uint * 3), ("input", rows), ("output", rows)),
        )

    X, y = workload.data()
    data = pointer(library.fann_create_train(len(X), sizes[0], sizes[-1]))
    fields, targets = TrainData.from_address(data.value), np.eye(sizes[-1], dtype=np.float32)[y]
    assert list(fields.counts) == [len(X), sizes[0], sizes[-1]]
    for rows, array in ((fields.input, X), (fields.output, targets)):
        ctypes.memmove(rows[0], array.ctypes.data, array.nbytes)

    def epoch() -> None:
        library.fann_shuffle_train_data(data)
        library.fann_train_epoch(network, data)

    return epoch, workload.steps
