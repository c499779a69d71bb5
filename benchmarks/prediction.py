"""Microseconds to predict, through `Network.__call__`, beside ONNX Runtime at its best."""

import os
from functools import partial

import numpy as np
import onnx
import onnxruntime

import clearprop as cp
from benchmarks.workloads import best_seconds, chosen_workloads, print_row

ROWS = (1, 100, 10_000)


def session(net: cp.Network, threads: int) -> onnxruntime.InferenceSession:
    """The same network as plain Gemm and activation nodes, which ONNX Runtime fuses."""
    nodes, constants, helper = [], [], onnx.helper
    for layer, name in enumerate(net.architecture.activations):
        for key, array in ((f"w{layer}", net.weights[layer].T), (f"b{layer}", net.biases[layer])):
            constants.append(onnx.numpy_helper.from_array(np.ascontiguousarray(array), key))
        nodes.append(
            helper.make_node("Gemm", [f"a{layer}", f"w{layer}", f"b{layer}"], [f"z{layer}"])
        )
        nodes.append(helper.make_node(name.capitalize(), [f"z{layer}"], [f"a{layer + 1}"]))
    inputs, outputs = (
        [helper.make_tensor_value_info(f"a{at}", onnx.TensorProto.FLOAT, [None, net.sizes[at]])]
        for at in (0, len(net.weights))
    )
    graph = helper.make_graph(nodes, "network", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def repeat(count: int, function, *arguments) -> None:
    for _ in range(count):
        function(*arguments)


def main() -> None:
    print(f"{__doc__}\n")
    titles = [title for rows in ROWS for title in (f"{rows:,}: ONNX Runtime", "clearprop", "Ratio")]
    print_row("Workload, and rows a call", *titles, header=True)
    for workload in chosen_workloads(__doc__):
        net, cells = workload.network(), []
        sessions = [session(net, threads) for threads in {1, os.cpu_count()}]
        for rows in ROWS:
            X, _ = workload.data(rows)
            count = int(np.clip(1e10 * workload.batch / workload.flops / (rows + 30), 1, 2000))
            runs = {"clearprop": partial(repeat, count, net, X)}
            for index, peer in enumerate(sessions):
                feed = [peer.get_outputs()[0].name], {"a0": X}
                np.testing.assert_allclose(net(X), peer.run(*feed)[0], atol=1e-4)
                runs[f"peer {index}"] = partial(repeat, count, peer.run, *feed)
            times = {name: 1e6 * seconds / count for name, seconds in best_seconds(runs).items()}
            own = times.pop("clearprop")
            cells += [min(times.values()), own, f"{min(times.values()) / own:.2f}×"]
        print_row(workload, *cells)
    print()


if __name__ == "__main__":
    main()
