"""JAX's and PyTorch's fastest ways to train many networks at once on a GPU.

A peer returns a function that runs an epoch and gives its mean loss. Each network has its own
order of rows, but drawing the orders, compiling and all other set-up are left out of the time.
"""

from collections.abc import Callable

import numpy as np

from benchmarks.peers import jax_epoch, jax_start
from benchmarks.workloads import Workload

_STEPS_IN_A_GRAPH = 10


def _orders(workload: Workload, count: int) -> np.ndarray:
    """(networks, steps, batch) row numbers."""
    rng, rows = np.random.default_rng(0), np.arange(workload.batch * workload.steps, dtype=np.int32)
    return np.stack([rng.permutation(rows).reshape(-1, workload.batch) for _ in range(count)])


def jax(
    workload: Workload, count: int, precision: str, unroll: int, losses: bool = False
) -> Callable[[], float | None]:
    """`vmap` over networks of a `scan` over steps, in one `jit`. Its losses cost it time."""
    import jax
    import jax.numpy as jnp

    X, y, orders = map(jnp.asarray, (*workload.data(), _orders(workload, count)))
    epoch, state = jax_epoch(workload, unroll, losses), jax_start(workload)
    if count == 1:
        orders = orders[0]
    else:  # The count of steps is shared, which spares it a vector of powers.
        state = (*jax.tree.map(lambda each: jnp.stack([each] * count), state[:3]), state[3])
        axes = 0, 0, 0, None
        epoch = jax.vmap(epoch, (axes, None, None, 0), (axes, 0))
    compiled = jax.jit(epoch, donate_argnums=0)

    def run() -> float | None:
        nonlocal state
        with jax.default_matmul_precision("tensorfloat32" if precision == "tf32" else "highest"):
            state, found = jax.block_until_ready(compiled(state, X, y, orders))
        return float(found.mean()) if losses else None

    return run


def pytorch(workload: Workload, count: int, precision: str, device: str) -> Callable[[], float]:
    """Batched products and fused Adam, with several steps in a CUDA graph."""
    import torch

    torch.backends.cuda.matmul.fp32_precision = "tf32" if precision == "tf32" else "ieee"
    orders = _orders(workload, count).swapaxes(0, 1).copy()
    X, y, orders = (torch.from_numpy(each).to(device) for each in (*workload.data(), orders))
    net, total = workload.network(), torch.zeros((), device=device)
    parameters = [
        torch.tensor(np.stack([np.atleast_2d(each)] * count), device=device).contiguous()
        for weights, biases in zip(net.weights, net.biases, strict=True)
        for each in (weights.T, biases)
    ]
    parameters = [each.requires_grad_() for each in parameters]
    optimizer = torch.optim.Adam(parameters, workload.rate, fused=True, capturable=X.is_cuda)
    group = orders[:_STEPS_IN_A_GRAPH].clone()

    def steps() -> None:
        for x, labels in zip(X[group], y[group], strict=True):
            for at in range(0, len(parameters), 2):
                x = torch.baddbmm(parameters[at + 1], x.relu_() if at else x, parameters[at])
            losses = torch.nn.functional.cross_entropy(
                x.flatten(0, 1), labels.flatten(), reduction="none"
            )
            loss = losses.sum() / workload.batch
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total.add_(loss.detach())

    replay = steps
    if X.is_cuda:
        start = [each.detach().clone() for each in parameters]
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):  # PyTorch asks for a warm-up on the side.
            steps()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            steps()
        replay = graph.replay
        for parameter, values in zip(parameters, start, strict=True):  # Undo the warm-up.
            parameter.detach().copy_(values)
            for state in optimizer.state[parameter].values():
                state.zero_()

    def run() -> float:
        total.zero_()
        for rows in orders.split(_STEPS_IN_A_GRAPH):
            group.copy_(rows)
            replay()
        return total.item() / count / workload.steps

    run.steps = steps  # The graph holds only the addresses of the tensors that this keeps alive.
    return run
