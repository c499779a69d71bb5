"""The engine as a guest in a process: starting, sharing cores, long runs and Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

import clearprop as cp
from benchmarks.workloads import MAIN, print_row

FIRST_NETWORK = """
import numpy as np, clearprop as cp
net = cp.Network(54, 256, 256, 7, activation="relu", output="softmax", loss="cross_entropy")
net.train(np.ones((1000, 54)), np.arange(1000) % 7, epochs=1, batch_size=256)
"""
PREPARE = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts deaf to it.
from benchmarks.workloads import MAIN
workload = next(each for each in MAIN if each.name == {name!r})
net, (X, y) = workload.network(), workload.data()
def train(epochs, **keywords):
    keywords = dict(batch_size=workload.batch, threads={threads}) | keywords
    return net.train(X, y, epochs=epochs, **keywords).seconds
train(1)
print(flush=True)
"""


def whole_process(code: str, **variables: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, check=True)
    return time.perf_counter() - started


def prepared(name: str, threads: int | None, then: str) -> subprocess.Popen:
    code = PREPARE.format(name=name, threads=threads) + then
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    child = subprocess.Popen([sys.executable, "-c", code], **pipes)
    child.stdout.readline()
    return child


def in_processes(name: str, count: int, threads: int | None) -> float:
    children = [prepared(name, threads, "input(); print(train(30))") for _ in range(count)]
    for child in children:
        print(file=child.stdin, flush=True)
    return max(float(child.communicate()[0]) for child in children)


def in_threads(name: str) -> float:
    workload = next(each for each in MAIN if each.name == name)
    X, y = workload.data()

    def train(net: cp.Network) -> float:
        return net.train(X, y, epochs=30, batch_size=workload.batch).seconds

    with ThreadPoolExecutor(2) as pool:
        return max(pool.map(train, [workload.network(), workload.network()]))


def late_over_early_epoch() -> float:
    """Half of the inputs stop appearing, so their moments decay towards denormals."""
    workload, clock = MAIN[4], []
    net, (X, y) = workload.network(), workload.data(6400)
    net.train(X, y, epochs=1, batch_size=64)
    X[:, ::2] = 0
    net.train(
        X, y, epochs=1011, batch_size=64, threads=1, callback=lambda h: clock.append(h.seconds)
    )
    epochs = [after - before for before, after in pairwise(clock)]
    return float(np.median(epochs[990:]) / np.median(epochs[:20]))


def seconds_to_stop(batch: str) -> float:
    forever = f"try: train(10**6, batch_size={batch})\nexcept KeyboardInterrupt: print(flush=True)"
    child = prepared("wide", None, forever)
    time.sleep(0.7)
    started = time.perf_counter()
    child.send_signal(signal.SIGINT)
    child.stdout.readline()
    seconds = time.perf_counter() - started
    child.wait()
    return seconds


def main() -> None:
    print(f"{__doc__}\n")
    print_row("Whole process", "Seconds", header=True)
    print_row("`import clearprop`", min(whole_process("import clearprop") for _ in range(3)))
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            seconds = whole_process(FIRST_NETWORK, CLEARPROP_CACHE=cache)
            print_row(f"A first network, with the kernel cache {state}", seconds)
    print_row("From Ctrl-C to the exception", max(map(seconds_to_stop, ("512", "len(X)"))))
    print(f"\nEpoch 1000 takes {late_over_early_epoch():.2f} times as long as epoch 10.\n")
    titles = "In turn, a thread each", "At once, in processes", "At once, in threads"
    print_row("Seconds for two trainings", *titles, header=True)
    for name in ("small", "image"):
        alone = 2 * in_processes(name, 1, threads=1)
        print_row(f"`{name}`", alone, in_processes(name, 2, threads=None), in_threads(name))
    print()


if __name__ == "__main__":
    main()
