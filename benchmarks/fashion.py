"""Test accuracy of a 784-256-10 network on Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando)."""

import argparse
import gzip
from pathlib import Path

import numpy as np

import clearprop as cp


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)
        for name, header in (
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        )
    )
    return images.reshape(-1, 784) / np.float32(255), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="by default, where Debian's dataset-fashion-mnist puts it",
    )
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"there is no {folder}; install dataset-fashion-mnist, or name a folder")
    (X, y), (X_test, y_test) = read(folder, "train"), read(folder, "t10k")
    kinds = {"activation": "relu", "output": "softmax", "loss": "cross_entropy"}
    net = cp.Network(784, 256, 10, **kinds, seed=0)
    history = net.train(
        X, y, optimizer=cp.Adam(0.002), batch_size=128, epochs=12, schedule="cosine"
    )
    accuracy = (net(X_test).argmax(axis=1) == y_test).mean()
    print(f"{__doc__}\n{accuracy:.1%} after {history.epochs} epochs, in {history.seconds:.1f} s.")


if __name__ == "__main__":
    main()
