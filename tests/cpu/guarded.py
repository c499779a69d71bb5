"""Trains and predicts with every array against a page that may not be touched.

Kernels check no bounds, so one that strays kills this process. Run by test_process.py.
"""

import ctypes
import mmap
import sys

import numpy as np
import scipy.sparse

import clearprop as cp
from clearprop.core.arrays import aligned_zeros, round_up


def guarded_zeros(count, dtype, alignment=64):
    size = count * np.dtype(dtype).itemsize
    pages = round_up(size + 1, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + pages)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory[pages - round_up(size, alignment) :][:size].view(dtype)


def guarded(array):
    copy = guarded_zeros(array.size, array.dtype, alignment=1).reshape(array.shape)
    copy[...] = array
    return copy


for module in list(sys.modules.values()):
    if vars(module).get("aligned_zeros") is aligned_zeros and module.__name__ != __name__:
        module.aligned_zeros = guarded_zeros

rng = np.random.default_rng(0)
for _ in range(int(sys.argv[1])):
    sizes = rng.choice([1, 2, 5, 16, 17, 41, 100, 129, 300], rng.integers(2, 5)).tolist()
    rows, batch_size = rng.choice([1, 2, 7, 16, 33, 100, 257, 700], 2).tolist()
    kinds = {"output": "softmax" if sizes[-1] > 1 else "sigmoid", "loss": "cross_entropy"}
    net = cp.Network(*sizes, activation="relu", **kinds)
    X = guarded(rng.random((rows, sizes[0]), np.float32))
    Y = rng.random((rows, sizes[-1]), np.float32)
    Y = guarded(Y.argmax(axis=1) if rng.random() < 0.5 else Y)
    X = scipy.sparse.csr_array(X) if rng.random() < 0.2 else X
    extras = {"row_weights": guarded(np.ones(rows, np.float32)), "input_scale": rng.random() < 0.3}
    net.train(X, Y, epochs=2, batch_size=batch_size, validation=(X, Y), **extras)
    assert np.isfinite(net(X)).all()
print("no kernel strayed")
