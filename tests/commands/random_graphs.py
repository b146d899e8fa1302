"""Seeded random ONNX graphs. Each recipe adds an operator, with any attributes that it may have."""

from contextlib import suppress

import numpy as np
import onnx
from growing_graph import Graph, NoFit
from onnx import numpy_helper

RANKED = range(1, 6)


def smooth(g):
    operator, attributes = g.choice(
        [(name, {}) for name in ["Erf", "Exp", "HardSwish", "Sigmoid", "Tanh"]]
        + [
            ("Gelu", {"approximate": g.maybe("tanh")}),
            ("HardSigmoid", {"alpha": g.maybe(-0.4), "beta": g.maybe(0.1)}),
            ("LeakyRelu", {"alpha": g.maybe(g.choice([-0.5, 0.0, 0.3, 2.0]))}),
        ]
    )
    g.add(operator, g.pick(), exact=False, **attributes)


def piecewise(g):
    g.add(g.choice(["Abs", "Dropout", "Identity", "Neg", "Relu", "Relu"]), g.pick("fffi"))


def steep(g):
    operator = g.choice(["Ceil", "Floor", "Log", "Reciprocal", "Sign", "Sqrt"])
    g.add(operator, g.pick("fffi", exact=True), exact=operator in ("Ceil", "Floor", "Sign"))


def clip(g):
    x = g.pick("fffi")
    low, high = (g.maybe(float(g.randint(-2, 2))) for _ in range(2))
    if g.opset < 11:
        return g.add("Clip", x, min=low, max=high)
    g.add("Clip", x, *(None if n is None else g.operand(n, x.array.dtype) for n in (low, high)))


def arithmetic(g):
    x = g.pick("fffi")
    g.add(g.choice(["Add", "Add", "Mul", "Sub"]), *g.sample([x, g.partner(x)], 2))


def variadic(g):
    x = g.pick("fffi")
    operator = g.choice(["Max", "Mean", "Min", "Sum"])
    g.add(operator, x, *(g.partner(x) for _ in range(g.randint(0, 2))), exact=operator != "Mean")


def division(g):
    x = g.pick("fi")
    shape = g.narrower(x.shape)
    divisor = g.operand(g.numbers.choice([-3, -2, -1, 1, 2, 5], shape), x.array.dtype)
    if x.array.dtype.kind == "f":
        return g.add("Div", x, divisor, exact=False)
    g.choice(
        [lambda: g.add("Div", x, divisor), lambda: g.add("Mod", x, divisor, fmod=g.maybe(1))]
    )()


def power(g):
    x = g.pick(exact=True)
    exponent = g.choice([-1, 0, 0.5, 1, 2, 3])
    g.add("Pow", x, g.operand(exponent, g.choice([np.float32, np.int64])), exact=False)


def prelu(g):
    x = g.pick()
    g.add("PRelu", x, g.fresh(g.narrower(x.shape)))


def comparison(g):
    x = g.pick("fi", exact=True)
    g.add(g.choice(["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]), x, g.partner(x))


def logic(g):
    x = g.pick("b")
    operator = g.choice(["And", "Not", "Or", "Xor"])
    g.add(operator, x, *[g.partner(x)] * (operator != "Not"))


def where(g):
    x = g.pick("fi")
    g.add("Where", g.partner(x, bool), *g.sample([x, g.partner(x)], 2))


def cast(g):
    to = g.choice(["BOOL", "FLOAT", "INT32", "INT64"])
    g.add("Cast", g.pick("fib", exact=True), to=getattr(onnx.TensorProto, to))


def reduce(g):
    x = g.pick("fffi", RANKED)
    kind = g.choice(["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"])
    since = 13 if kind == "Sum" else 18
    axes = g.choice([None, g.axes(x.rank), g.axes(x.rank)])
    noop = g.maybe(1) if g.opset >= since else None
    if (kind == "Prod" and x.array.size > 9) or (kind == "L2" and x.array.dtype.kind == "i"):
        raise NoFit
    attributes = {"keepdims": g.maybe(0), "noop_with_empty_axes": noop}
    exact = kind not in ("L2", "Mean")
    g.add_with_list(since, f"Reduce{kind}", x, "axes", axes, exact=exact, **attributes)


def cumulative_sum(g):
    x = g.pick("fi", RANKED)
    g.add("CumSum", x, g.constant(g.axis(x.rank)), exclusive=g.maybe(1), reverse=g.maybe(1))


def softmax(g):
    x = g.pick("f", RANKED)
    g.add(g.choice(["LogSoftmax", "Softmax"]), x, axis=g.maybe(g.axis(x.rank)), exact=False)


def matmul(g):
    a = g.pick("f", RANKED)
    batch = g.narrower(a.shape[:-2])
    b = g.fresh(g.choice([a.shape[-1:], [*batch, a.shape[-1], g.randint(1, 20)]]))
    if a.rank > 1 and g.random() < 0.3:
        a, b = g.fresh([*batch, g.randint(1, 20), a.shape[-2]]), a
    g.add("MatMul", a, b)


def gemm(g):
    a = g.pick("f", [2])
    turn_a, turn_b, columns = g.maybe(1), g.maybe(1), g.randint(1, 20)
    rows, depth = a.shape[:: -1 if turn_a else 1]
    b = g.fresh([depth, columns][:: -1 if turn_b else 1])
    c = g.maybe(g.fresh(g.narrower([rows, columns])))
    scales = {name: g.maybe(g.choice([0.0, -0.5, 2.0])) for name in ("alpha", "beta")}
    g.add("Gemm", a, b, c, transA=turn_a, transB=turn_b, **scales)


def normalization(g):
    x = g.pick("f", range(2, 6))
    channels = x.shape[1:2]
    common = {"exact": False, "epsilon": g.maybe(0.1) if x.exact else 0.1}
    match g.randrange(3):
        case 0:
            parameters = [g.fresh(channels, low=low) for low in (-8, -8, -8, 1)]
            g.add("BatchNormalization", x, *parameters, **common)
        case 1:
            g.add("InstanceNormalization", x, g.fresh(channels), g.fresh(channels), **common)
        case 2 if g.opset >= 17:
            axis = g.maybe(g.axis(x.rank))
            shape = x.shape[-1 if axis is None else axis :]
            g.add(
                "LayerNormalization",
                x,
                g.fresh(shape),
                g.maybe(g.fresh(shape)),
                axis=axis,
                **common,
            )


def attention(g):
    query = g.pick("f", [4], exact=True)
    batch, heads, queries, depth = query.shape
    shared, keys = g.choice([1, heads]), g.randint(1, 9)
    key, value = (g.fresh([batch, shared, keys, n]) for n in (depth, g.randint(1, 9)))
    mask = g.maybe(g.fresh([*g.narrower([batch, heads]), queries, keys]))
    g.add(
        "Attention", query, key, value, mask, is_causal=g.maybe(1), scale=g.maybe(0.1), exact=False
    )


def window(g, x):
    """The taps, and the attributes that windows share."""
    count = x.rank - 2
    taps = g.each(count, 1, 3)
    padding = g.choice([None, None, None, "NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID"])
    pads = [g.randrange(n) for n in taps * 2] if padding in (None, "NOTSET") else None
    attributes = {"auto_pad": padding, "pads": pads, "strides": g.maybe(g.each(count, 1, 3))}
    return taps, {**attributes, "dilations": g.maybe(g.each(count, 1, 2))}


def convolution(g):
    x = g.pick("f", [3, 4, 4, 5])
    taps, attributes = window(g, x)
    channels = x.shape[1]
    groups = g.choice([1, *(n for n in range(1, channels + 1) if channels % n == 0)])
    each = g.randint(1, 4)
    bias = g.maybe(g.fresh([groups * each]))
    attributes |= {"group": groups, "kernel_shape": g.maybe(taps)}
    if g.random() < 0.6:
        return g.add(
            "Conv", x, g.fresh([groups * each, channels // groups, *taps]), bias, **attributes
        )
    strides = attributes["strides"] or [1] * len(taps)
    if "SAME" in str(attributes["auto_pad"]) and any(np.less(taps, strides)):
        raise NoFit
    attributes["output_padding"] = g.maybe([g.randrange(n) for n in strides])
    if g.random() < 0.3:
        extents = zip(x.shape[2:], strides, strict=True)
        attributes["output_shape"] = [n * stride + g.randint(-1, 1) for n, stride in extents]
    g.add("ConvTranspose", x, g.fresh([channels, each, *taps]), bias, **attributes)


def pool(g):
    x = g.pick("f", [3, 4, 4, 5])
    taps, attributes = window(g, x)
    attributes |= {"kernel_shape": taps, "ceil_mode": g.maybe(1)}
    # Where onnxruntime departs from the specification, as docs/onnx.md lists.
    if attributes["pads"] is None:
        attributes |= {"ceil_mode": None, "dilations": None}
    dilations = attributes["dilations"] or [1] * len(taps)
    if any(
        (n - 1) * step >= room for n, step, room in zip(taps, dilations, x.shape[2:], strict=True)
    ):
        raise NoFit
    match g.randrange(5):
        case 0:
            g.add(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), x, exact=False)
        case 1 | 2:
            g.add("MaxPool", x, **attributes)
        case _:
            g.add("AveragePool", x, count_include_pad=g.maybe(1), exact=False, **attributes)


def reshape(g):
    x = g.pick("ffib")
    match g.randrange(4):
        case 0:
            kept = g.randint(0, x.rank)
            rest = [*g.sample(x.shape[kept:], x.rank - kept), 1]
            rest[g.randrange(len(rest))] = -1
            g.add("Reshape", x, g.constant([0] * kept + rest))
        case 1:
            g.add("Flatten", x, axis=g.maybe(g.randint(-x.rank, x.rank)))
        case 2:
            ones = [g.signed(axis, x.rank) for axis, n in enumerate(x.shape) if n == 1]
            g.add_with_list(13, "Squeeze", x, "axes", g.maybe(ones[:1] or None))
        case 3:
            rank = x.rank + g.randint(1, 2)
            axes = [g.signed(axis, rank) for axis in g.sample(range(rank), rank - x.rank)]
            g.add_with_list(13, "Unsqueeze", x, "axes", axes)


def shape(g):
    x = g.pick("fib")
    bounds = {name: g.maybe(g.randint(-6, 6)) for name in ("start", "end") if g.opset >= 15}
    extents = g.add("Shape", x, **bounds)
    if g.random() < 0.5:
        return g.add(
            "ConstantOfShape", extents, value=g.maybe(numpy_helper.from_array(np.int32([3])))
        )
    g.add("Expand", g.fresh(g.narrower(extents.array.tolist())), extents)


def transpose(g):
    x = g.pick("ffib", RANKED)
    g.add("Transpose", x, perm=g.maybe(g.sample(range(x.rank), x.rank)))


def repeat(g):
    x = g.pick("ffib")
    if g.random() < 0.5:
        return g.add("Tile", x, g.constant(g.each(x.rank, 1, 2)))
    g.add("Expand", x, g.constant(g.narrower([3 if n == 1 else n for n in [1, *x.shape]])))


def concat(g):
    x = g.pick("ffib", RANKED)
    axis = g.axis(x.rank)
    extents = x.shape
    extents[axis] = g.randint(0, 3)
    parts = [x, g.fresh(extents, x.array.dtype), *[x] * g.randint(0, 1)]
    g.add("Concat", *g.sample(parts, len(parts)), axis=axis)


def split(g):
    x = g.pick("ffib", RANKED)
    axis = g.maybe(g.axis(x.rank))
    extent = x.shape[axis or 0]
    first, parts = g.randint(1, extent), g.randint(1, 3)
    if g.random() < 0.5:
        return g.add(
            "Split", x, axis=axis, outputs=parts, num_outputs=parts if g.opset >= 18 else None
        )
    g.add_with_list(13, "Split", x, "split", [first, extent - first], axis=axis, outputs=2)


def slices(g):
    x = g.pick("ffib", RANKED)
    axes = g.axes(x.rank)[:2]
    steps = [g.choice([1, 1, 2, 3, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    starts = [
        g.choice([-(2**63), -9, -2, 0, 1, 2] if n > 0 else [2**63 - 1, -1, -2, 1, -20])
        for n in steps
    ]
    ends = [g.choice([2**63 - 1, 9, 3, -1] if n > 0 else [-(2**63), -9, 0]) for n in steps]
    if g.opset < 10:
        return g.add("Slice", x, starts=starts, ends=ends, axes=axes)
    g.add("Slice", x, *map(g.constant, [starts, ends, g.maybe(axes), steps]))


def pad(g):
    x = g.pick("fffi", RANKED)
    mode = g.choice([None, "constant", "edge", "reflect", *["wrap"] * (g.opset >= 19)])
    axes = g.maybe(g.axes(x.rank)) if g.opset >= 18 else None
    pads = [g.choice([-1, 0, 0, 0, 1, 2]) for _ in range(2 * len(axes or x.shape))]
    if g.opset < 11:
        return g.add("Pad", x, pads=pads, mode=mode, value=g.maybe(1.5))
    fill = g.maybe(g.fresh([], x.array.dtype))
    g.add("Pad", x, g.constant(pads), fill, *[g.constant(axes)] * bool(axes), mode=mode)


def gather(g):
    x = g.pick("ffib", RANKED)
    axis = g.maybe(g.axis(x.rank))
    extent = x.shape[axis or 0]
    operator = g.choice(["Gather", "GatherElements"])
    extents = g.each(g.randint(0, 2), 1, 3)
    if operator == "GatherElements":
        extents = [g.randint(1, n) for n in x.shape]
    indices = g.operand(
        g.numbers.integers(-extent, extent, extents), g.choice([np.int32, np.int64])
    )
    g.add(operator, x, indices, axis=axis)


def gather_nd(g):
    x = g.pick("ffib", RANKED)
    batch = g.randrange(x.rank) if g.opset >= 12 else 0
    limits = np.array(x.shape[batch : g.randint(batch + 1, x.rank)])
    extents = [*x.shape[:batch], *g.each(g.randint(0, 2), 1, 3), len(limits)]
    indices = g.operand(g.numbers.integers(-limits, limits, extents))
    g.add("GatherND", x, indices, batch_dims=batch or None)


def triangle(g):
    g.add(
        "Trilu", g.pick("fi", range(2, 6)), g.maybe(g.operand(g.randint(-3, 3))), upper=g.maybe(0)
    )


RECIPES = [
    *[
        smooth,
        piecewise,
        steep,
        clip,
        arithmetic,
        arithmetic,
        arithmetic,
        variadic,
        division,
        power,
    ],
    *[prelu, comparison, logic, where, cast, reduce, reduce, cumulative_sum, softmax, matmul, gemm],
    *[normalization, attention, convolution, convolution, pool, pool, reshape, reshape, shape],
    *[transpose, transpose, repeat, concat, split, slices, pad, gather, gather_nd, triangle],
]


def random_model(seed, node_count):
    """Returns the model, its inputs by name, and its outputs."""
    g = Graph(seed)
    while len(g.nodes) < node_count:
        with suppress(NoFit):
            g.choice(RECIPES)(g)
    read = {name for node in g.nodes for name in node.input}
    outputs = [value for value in g.results if value.name not in read or g.random() < 0.15]
    inputs, stored = ([v for v in values if v.name in read] for values in (g.inputs, g.stored))
    model = g.model(g.nodes, inputs, stored, [value.name for value in outputs])
    return model, {value.name: value.array for value in inputs}, outputs
