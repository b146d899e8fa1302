"""An ONNX graph that grows at random. onnxruntime runs each node, and so gives the answers."""

from dataclasses import dataclass
from random import Random

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

OPSETS = [9, 11, 12, 13, 14, 17, 18, 19, 21, 23]
MOST_ELEMENTS = 4000
LARGEST = 500

SESSION = onnxruntime.SessionOptions()
SESSION.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
SESSION.intra_op_num_threads = 1
SESSION.log_severity_level = 4


@dataclass
class Value:
    name: str
    array: np.ndarray
    # No rounding went into it, so a comparison or a division gives the same in any runtime.
    exact: bool = True

    @property
    def shape(self):
        return list(self.array.shape)

    @property
    def rank(self):
        return self.array.ndim

    def port(self):
        element = helper.np_dtype_to_tensor_dtype(self.array.dtype)
        return helper.make_tensor_value_info(self.name, element, self.shape)


class NoFit(Exception):
    """The operands that were drawn do not suit the operator."""


class Graph(Random):
    """The draws are methods, so that a recipe reads as the operator's signature."""

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.choice(OPSETS)
        self.nodes, self.inputs, self.stored, self.results = [], [], [], []

    def maybe(self, value):
        return self.choice([None, value])

    def extents(self, rank):
        return [self.choice([1, 2, 3, 4, 5, 7, 9]) for _ in range(rank)]

    def each(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def signed(self, axis, rank):
        return axis - rank if self.opset >= 11 and self.random() < 0.5 else axis

    def axis(self, rank):
        return self.signed(self.randrange(rank), rank)

    def axes(self, rank):
        return [self.signed(a, rank) for a in self.sample(range(rank), self.randint(1, rank))]

    def define(self, array, among):
        among.append(Value(f"v{len(self.inputs)}_{len(self.stored)}", array))
        return among[-1]

    def constant(self, values, dtype=np.int64):
        return None if values is None else self.define(np.array(values, dtype), self.stored)

    def operand(self, values, dtype=np.int64):
        """An input or an initializer."""
        return self.define(np.array(values, dtype), self.choice([self.inputs, self.stored]))

    def fresh(self, shape, dtype=np.float32, low=-8):
        whole = self.numbers.integers(low, 9, shape)
        kind = np.dtype(dtype).kind
        return self.operand(
            whole / 4 if kind == "f" else whole > 0 if kind == "b" else whole, dtype
        )

    def pick(self, kinds="f", ranks=range(6), exact=False):
        """Mostly a recent result, so that chains form."""
        fitting = [
            value
            for value in self.results
            if value.array.dtype.kind in kinds and value.rank in ranks and value.exact >= exact
        ]
        if fitting and self.random() < 0.85:
            return self.choice([fitting[-1], fitting[-1], self.choice(fitting)])
        integer = self.choice([np.int32, np.int64])
        dtype = {"f": np.float32, "i": integer, "b": bool}[self.choice(kinds)]
        return self.fresh(self.extents(self.choice(ranks)), dtype)

    def narrower(self, shape):
        return [self.choice([1, n, n]) for n in shape[self.randint(0, len(shape)) :]]

    def partner(self, x, dtype=None):
        """A value that broadcasts with x."""
        dtype = dtype or x.array.dtype
        alike = [v for v in self.results if (v.shape, v.array.dtype) == (x.shape, dtype)]
        alike = [v for v in alike if v.exact >= x.exact]
        if alike and self.random() < 0.4:
            return self.choice(alike)
        wider = [self.randint(1, 3) if n == 1 else n for n in [1, *x.shape]]
        return self.fresh(self.narrower(self.choice([x.shape, wider])), dtype)

    def model(self, nodes, inputs, stored, outputs):
        weights = [numpy_helper.from_array(value.array, value.name) for value in stored]
        ports = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(nodes, "g", [value.port() for value in inputs], ports, weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def add(self, operator, *operands, outputs=1, exact=True, **attributes):
        """None is an operand or an attribute that is left out."""
        names = [f"{operator}{len(self.nodes)}_{i}" for i in range(outputs)]
        node = helper.make_node(operator, [v.name if v else "" for v in operands], names)
        node.attribute.extend(
            helper.make_attribute(*pair) for pair in attributes.items() if pair[1] is not None
        )
        given = list({value.name: value for value in operands if value}.values())
        try:
            alone = self.model([node], given, [], names).SerializeToString()
            session = onnxruntime.InferenceSession(alone, SESSION)
            arrays = session.run(None, {value.name: value.array for value in given})
        except Exception as error:
            raise NoFit from error
        if not all(0 < a.size <= MOST_ELEMENTS and np.all(abs(a * 1.0) < LARGEST) for a in arrays):
            raise NoFit
        self.nodes.append(node)
        exact = exact and all(value.exact for value in given)
        for name, array in zip(names, arrays, strict=True):
            self.results.append(Value(name, array, exact and not np.any(array * 256.0 % 1)))
        return self.results[-1]

    def add_with_list(self, since, operator, x, name, values, **attributes):
        """For a list that moved from an attribute to an input."""
        if self.opset < since:
            return self.add(operator, x, **{name: values}, **attributes)
        return self.add(operator, x, self.constant(values), **attributes)
