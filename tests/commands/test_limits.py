"""Past a limit of docs/limits.md, a small file gets a quick refusal. Below one, it costs little."""

import json
import os
import resource
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.helper import (
    make_function,
    make_graph,
    make_model,
    make_node,
    make_opsetid,
    make_tensor_value_info,
)

MOST_BYTES = 1 << 30
MOST_CPU_SECONDS = 20
OPSETS = [make_opsetid("", 17), make_opsetid("local", 1)]


def capped(tenon, *arguments):
    """Returns the exit status and the message, after checking the peak of resident memory."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (4 * MOST_BYTES,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS,) * 2)

    with subprocess.Popen(
        [tenon.program, *map(str, arguments)],
        env=tenon.environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=cap,
    ) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert usage.ru_maxrss * 1024 < MOST_BYTES, message
    return os.waitstatus_to_exitcode(status), message


def run_capped(tenon, model):
    return capped(tenon, *tenon.run_arguments(model, {}), "--tune", "none")


def constant(name, values, dtype=np.int64):
    return make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(values, dtype)))


def model_of(nodes, shape=(1,), functions=()):
    """From x to the last node's output."""
    inputs = [make_tensor_value_info("x", TensorProto.FLOAT, shape)]
    graph = make_graph(nodes, "g", inputs, [onnx.ValueInfoProto(name=nodes[-1].output[0])])
    return make_model(graph, opset_imports=OPSETS, functions=functions)


def chain(first, count, step):
    """`step` gives the nodes from one name to the next. The last name is `v<count>`."""
    nodes = [make_node("Identity", [first], ["v0"])]
    return nodes + [node for i in range(count) for node in step(f"v{i}", f"v{i + 1}")]


def calls(depth, times, innermost):
    """Functions that each call the next one several times."""

    def function(level, nodes):
        return make_function("local", f"f{level}", ["x"], [nodes[-1].output[0]], nodes, OPSETS)

    def call(level):
        return lambda x, y: [make_node(f"f{level}", [x], [y], domain="local")]

    functions = [function(level, chain("x", times, call(level + 1))) for level in range(depth)]
    return model_of(call(0)("x", "y"), functions=[*functions, function(depth, innermost)])


def expanded(shape):
    return [constant("shape", shape), make_node("Expand", ["x", "shape"], ["y"])]


def ranges(count, length):
    nodes = [constant("start", 0), constant("step", 1)]
    for i in range(count):
        nodes += [
            constant(f"end{i}", length + i),
            make_node("Range", ["start", f"end{i}", "step"], [f"r{i}"]),
        ]
    return nodes


def doublings(count):
    def double(x, y):
        return [make_node("Neg", [x], [f"-{x}"]), make_node("Concat", [x, f"-{x}"], [y], axis=0)]

    return [
        constant("seed", [1, 2], np.float32),
        *chain("seed", count, double),
        make_node("ReduceMax", [f"v{count}"], ["y"]),
    ]


def filled(name, shape):
    return [constant("extents", shape), make_node("ConstantOfShape", ["extents"], [name])]


COPY = [make_node("Identity", ["x"], ["y"])]
WIDE = 1 << 20

REFUSED = {
    "rank": (lambda: model_of(COPY, [1] * 9), "rank 9 is above the limit"),
    "elements": (lambda: model_of(expanded([WIDE, WIDE, 2])), "limit of 2^40"),
    "input beyond memory": (lambda: model_of(COPY, [WIDE, WIDE]), "the load needs"),
    "output beyond memory": (lambda: model_of(expanded([WIDE, WIDE])), "the load needs"),
    "constant beyond memory": (lambda: model_of(filled("y", [WIDE, WIDE])), "the load needs"),
    "doubling constants": (lambda: model_of(doublings(39)), "the load needs"),
    "one long range": (lambda: model_of(ranges(1, 1 << 27)), "above the limit"),
    "many ranges": (lambda: model_of(ranges(500, 1 << 21)), "above the limit"),
    "long list": (
        lambda: model_of([*ranges(1, WIDE), make_node("Reshape", ["x", "r0"], ["y"])]),
        "a list of",
    ),
    "edge padding": (
        lambda: model_of(
            [constant("pads", [0, 1 << 39]), make_node("Pad", ["x", "pads"], ["y"], mode="edge")]
        ),
        "above the limit",
    ),
    "window of padding": (
        lambda: model_of(
            [make_node("MaxPool", ["x"], ["y"], kernel_shape=[WIDE] * 2, pads=[WIDE // 2] * 4)],
            [1, 1, 1, 1],
        ),
        "above the limit",
    ),
    "stride": (
        lambda: model_of(
            [make_node("MaxPool", ["x"], ["y"], kernel_shape=[1], strides=[WIDE + 1])], [1, 1, 1]
        ),
        "from 1 to 1048576",
    ),
    "nesting": (lambda: calls(40, 1, COPY), "limit of 32"),
    "nodes": (lambda: calls(20, 4, COPY), "limit of 1048576 nodes"),
    "inlined constants": (
        lambda: calls(16, 2, [constant("table", range(1 << 14)), *COPY]),
        "limit of 256 MiB",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_small_model_that_asks_for_too_much_is_refused(tenon, case):
    make, cause = REFUSED[case]
    status, message = run_capped(tenon, make())
    assert status == 1, message
    assert cause in message


def test_constants_past_the_folding_budget_are_left_to_the_device(tenon):
    def step(x, y):
        return [make_node("Sigmoid", [x], [y])]

    nodes = [*ranges(1, WIDE), make_node("Cast", ["r0"], ["reals"], to=TensorProto.FLOAT)]
    nodes += chain("reals", 500, step)
    assert run_capped(tenon, model_of(nodes)) == (0, "")
    result = np.load(next(tenon.folder.glob("*/v500.npy")))
    np.testing.assert_allclose(result, 0.659046, rtol=1e-5)  # the sigmoid's fixed point


def test_a_header_cannot_claim_memory_that_its_file_does_not_fill(tenon):
    with open(tenon.folder / "x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (WIDE, WIDE)}
        np.lib.format.write_array_header_1_0(file, header)
    arguments = tenon.run_arguments(model_of(COPY, ["rows", "columns"]), {})
    status, message = capped(tenon, *arguments, "--input", f"x={file.name}")
    assert (status, "cut short" in message) == (1, True), message


def test_a_header_above_the_limit_is_not_read(tenon):
    path = tenon.folder / "x.npy"
    path.write_bytes(np.lib.format.magic(2, 0) + (1 << 31).to_bytes(4, "little"))
    os.truncate(path, 1 << 32)
    status, message = capped(tenon, *tenon.run_arguments(model_of(COPY), {}), "--input", path)
    assert (status, "limit of 65536" in message) == (1, True), message


def test_a_model_above_the_limit_is_not_read(tenon):
    path = tenon.folder / "m.onnx"
    onnx.save(model_of(COPY), path)
    os.truncate(path, 1 << 31)
    status, message = run_capped(tenon, path)
    assert (status, "limit of 2 GiB" in message) == (1, True), message


@pytest.mark.parametrize(
    ("opening", "item", "cause"), [("", "[", "nesting"), ('{"x":[', "[{}],", "does not parse")]
)
def test_an_import_costs_no_more_than_its_text(tenon, opening, item, cause):
    path = tenon.folder / "export.json"
    path.write_text(opening + item * (8 << 20))
    status, message = capped(tenon, "cache", "import", path)
    assert (status, cause in message) == (1, True), message


def test_an_import_above_the_limit_is_not_read(tenon):
    path = tenon.folder / "export.json"
    path.write_text(json.dumps({}))
    os.truncate(path, 1 << 36)
    status, message = capped(tenon, "cache", "import", path)
    assert (status, "limit" in message) == (1, True), message


@pytest.mark.parametrize(
    ("text", "cause"), [("a" * (1 << 20), "longer than"), (f"a 1 {1 << 60}\n", "memory")], ids=len
)
def test_a_trace_that_asks_for_too_much_is_refused(tenon, text, cause):
    path = tenon.folder / "trace.txt"
    path.write_text(text)
    status, message = capped(tenon, "bench", "pool", "--trace", path, "--device", "host")
    assert (status, cause in message) == (1, True), message


def test_a_model_in_pieces_reads_as_protobuf_merges_it(tenon, tmp_path):
    x, y = (make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    v, w = (numpy_helper.from_array(np.arange(4, dtype="f") * k, n) for k, n in enumerate("vw", 1))
    nodes = [make_node("Add", ["x", "v"], ["t"]), make_node("Mul", ["t", "w"], ["y"])]
    first = make_model(make_graph(nodes, "g", [x], [y], [v]), opset_imports=OPSETS)
    second = onnx.ModelProto(graph=onnx.GraphProto(initializer=[w]))
    (tmp_path / "m.onnx").write_bytes(first.SerializeToString() + second.SerializeToString())
    (result,), _ = tenon.run(tmp_path / "m.onnx", {"x": np.ones(4, "f")})
    assert result.tolist() == [0, 4, 12, 24]
