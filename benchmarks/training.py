"""Microseconds a training step, through `Network.train`, beside each peer at its best."""

import os

import clearprop as cp
from benchmarks import peers
from benchmarks.workloads import (
    Workload,
    best_seconds,
    chosen_workloads,
    geometric_mean,
    print_row,
    product_rate,
)

PEERS = ("scikit-learn", "PyTorch", "JAX", "FANN")


def ours(workload: Workload) -> peers.Epoch:
    """One call an epoch, so its checks of the input count."""
    net, (X, y) = workload.network(), workload.data()
    optimizer = (cp.SGD if workload.online else cp.Adam)(workload.rate)
    keywords = {"optimizer": optimizer, "batch_size": workload.batch, "epochs": 1}
    return lambda: net.train(X, y, **keywords), workload.steps


def step_microseconds(workload: Workload) -> dict[str, float]:
    epochs = {"clearprop": ours(workload), "FANN": peers.fann(workload)}
    for threads in {1, os.cpu_count()}:
        epochs[f"scikit-learn/{threads}"] = peers.scikit_learn(workload, threads)
        epochs[f"PyTorch/{threads}"] = peers.pytorch(workload, threads)
    for unroll in (1, 4):
        epochs[f"JAX/{unroll}"] = peers.jax(workload, unroll)
    epochs = {name: epoch for name, epoch in epochs.items() if epoch}
    best: dict[str, float] = {}
    for name, seconds in best_seconds({name: run for name, (run, _) in epochs.items()}).items():
        library, time = name.partition("/")[0], 1e6 * seconds / epochs[name][1]
        best[library] = min(best.get(library, time), time)
    return best


def main() -> None:
    workloads, peak, ratios = chosen_workloads(__doc__), product_rate(), []
    print(f"{__doc__}\nA large matrix product runs at {peak / 1e9:.0f} GFLOP/s.\n")
    print_row("Workload", "Batch", *PEERS, "clearprop", "Ratio", "Of product rate", header=True)
    for workload in workloads:
        times = step_microseconds(workload)
        own = times.pop("clearprop")
        ratios.append(min(times.values()) / own)
        share = f"{workload.flops / own * 1e6 / peak:.0%}"
        others = [times.get(peer, "") for peer in PEERS]
        print_row(workload, workload.batch, *others, own, f"{ratios[-1]:.2f}×", share)
    print(f"\nGeometric mean of the ratios to the fastest peer: {geometric_mean(ratios):.2f}×\n")


if __name__ == "__main__":
    main()
