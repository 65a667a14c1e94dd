"""Untidy generated graphs give the same through the Runner as through InferenceSession."""

import random
from collections import Counter

import numpy as np
import onnxruntime
import pytest
import tensorbuf
from onnx import TensorProto, helper, numpy_helper

DTYPES = [np.float32, np.float64, np.int32, np.int64]


class Graph:
    """A random model. It knows each value by its name and its rank."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = np.dtype(self.random.choice(DTYPES))
        self.type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.nodes, self.constants, self.inputs = [], [], []
        self.sizes, self.defaulted, self.ranks = {}, set(), {}
        for index in range(self.random.randint(1, 3)):
            self.add_input(f"in/{index}:0")
        for index in range(self.random.randint(1, 5)):
            self.add_node(f"value.{index}")
        names = self.random.choices(list(self.ranks), k=self.random.randint(0, 3))
        outputs = [self.declared_output(name) for name in dict.fromkeys([*names, f"value.{index}"])]
        outputs += outputs[:1] * self.chance(0.1)
        if self.chance(0.2):
            self.nodes.append(helper.make_node("SequenceConstruct", ["value.0"], ["sequence"]))
            outputs.insert(0, helper.make_tensor_sequence_value_info("sequence", self.type, None))
        graph = helper.make_graph(self.nodes, "graph", self.inputs, outputs, self.constants)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        self.bytes = model.SerializeToString()

    def chance(self, probability):
        return self.random.random() < probability

    def array(self, shape):
        generator = np.random.default_rng(self.random.getrandbits(32))
        return np.asarray(generator.integers(-1, 3, shape), self.dtype)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"constant.{len(self.constants)}"))
        return self.constants[-1].name

    def add_input(self, name):
        shape = self.random.choices(["n", "m", None, 1, 2, 3], k=self.random.randint(0, 3))
        self.sizes[name], self.ranks[name] = shape, len(shape)
        if self.chance(0.25):
            self.defaulted.add(name)
            default = self.array([size if isinstance(size, int) else 2 for size in shape])
            self.constants.append(numpy_helper.from_array(default, name))
        elif self.chance(0.15):
            shape = None
        self.inputs.append(helper.make_tensor_value_info(name, self.type, shape))

    def add_node(self, name):
        x, other = self.random.choices(list(self.ranks), k=2)
        rank = self.ranks[x]

        def node(op, inputs, result_rank, output=name, **attributes):
            self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
            self.ranks[name] = result_rank

        def integers(op, result_rank):
            node(op, [x], result_rank, name + ".int64")
            node("Cast", [name + ".int64"], result_rank, to=self.type)

        makers = [
            lambda: node(self.random.choice(["Neg", "Abs", "Identity"]), [x], rank),
            lambda: node("Add", [x, other], max(rank, self.ranks[other])),
            lambda: node("Neg", [self.constant(self.array((2, 3)))], 2),
            lambda: node("Reshape", [x, self.constant(np.int64([-1]))], 1),
            lambda: node("ReduceSum", [x], 0, keepdims=0),
            lambda: integers("Shape", 1),
        ]
        if rank > 0:
            makers += [
                lambda: node("Transpose", [x], rank),
                lambda: node("Concat", [x, x], rank, axis=self.random.randrange(rank)),
                lambda: node("Slice", [x, *(self.constant(np.int64([i])) for i in (1, 9))], rank),
            ]
        if rank > 0 and self.dtype != np.float64:
            makers.append(lambda: integers("NonZero", 2))
        self.random.choice(makers)()

    def declared_output(self, name):
        """Its sizes are guesses, and now and then so is its rank."""
        if name in self.sizes:
            return next(value for value in self.inputs if value.name == name)
        rank = self.random.randint(0, 3) if self.chance(0.1) else self.ranks[name]
        shape = self.random.choices(["n", "n", "m", "n + 1", None, 1, 2, 4], k=rank)
        return helper.make_tensor_value_info(name, self.type, None if self.chance(0.1) else shape)

    def request(self):
        named = {"n": self.random.randint(0, 3), "m": self.random.randint(1, 3)}
        feed = {}
        for name, sizes in self.sizes.items():
            if name in self.defaulted and self.chance(0.5):
                continue
            if self.chance(0.1):  # One name need not stand for one size.
                named["n"] = self.random.randint(1, 3)
            array = self.array([named.get(size, size or 2) for size in sizes])
            # InferenceSession takes no list in place of an initializer.
            feed[name] = (
                np.asarray(self.spelt(array), self.dtype)
                if name in self.defaulted
                else self.spelt(array)
            )
        return feed

    def spelt(self, array):
        if array.ndim == 0 or array.size == 0:
            return array
        wide = np.repeat(array, 2, axis=-1)
        spellings = [array.tolist(), np.asfortranarray(array), array[::-1], wide[..., ::2]]
        return self.random.choice([array, *spellings])


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options)


def compare(seed, device, tally):
    graph = Graph(seed)
    try:
        session = session_of(graph.bytes)
    except Exception:
        with pytest.raises(tensorbuf.Error, match="cannot load"):
            tensorbuf.Runner(graph.bytes, device, threads=1)
        return
    names = list({each.name: 0 for each in session.get_outputs() if each.name != "sequence"})
    chosen = graph.random.sample(names, 1) if graph.chance(0.2) else None
    runner = tensorbuf.Runner(graph.bytes, device, threads=1, outputs=chosen)
    names = chosen or names
    for _ in range(6):
        feed = graph.request()
        try:
            wanted = dict(zip(names, session.run(names, feed), strict=True))
        except Exception:
            if set(names) <= set(feed):
                continue  # The Runner has nothing to compute, so nothing fails.
            with pytest.raises(tensorbuf.Error) as raised:
                runner.run(feed)
            assert raised.value.code == "invalid_argument" or "rejected" in str(raised.value)
            tally["rejected"] += 1
            continue
        given = {
            name: tensorbuf.Tensor(array.shape, array.dtype, device)
            for name, array in wanted.items()
            if graph.chance(0.3)
        }
        results = runner.run(feed, given)
        assert list(results) == names
        for name, array in wanted.items():
            np.testing.assert_array_equal(results[name].numpy(), array, strict=True)
            np.testing.assert_array_equal(given.get(name, results[name]).numpy(), array)
            declared = runner.outputs[name].shape
            tally["wrong rank"] += len(declared) != array.ndim
        tally["compared"] += 1
        tally["default replaced"] += bool(graph.defaulted & set(feed))
        tally["input as output"] += bool(set(names) & set(feed))


@pytest.mark.parametrize(("device", "seeds"), [("cpu", range(300)), ("sim", range(300, 500))])
def test_generated_graphs(device, seeds):
    tally = Counter()
    for seed in seeds:
        try:
            compare(seed, device, tally)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    print(tally)
    assert tally["compared"] > 4 * len(seeds)
    assert len(tally) == 5 and min(tally.values()) > 10


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint64", "float16"])
def test_other_dtypes(dtype):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Cast", ["x"], ["y"], to=TensorProto.DOUBLE)],
        "graph",
        [helper.make_tensor_value_info("x", element, ["n"])],
        [helper.make_tensor_value_info("y", TensorProto.DOUBLE, ["n"])],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    session = session_of(model.SerializeToString())
    runner = tensorbuf.Runner(model.SerializeToString(), "cpu")
    for x in ([1, 0, 1], np.array([1, 0, 100], dtype)):
        np.testing.assert_array_equal(runner.run({"x": x})["y"], session.run(None, {"x": x})[0])
    with pytest.raises(tensorbuf.Error, match=dtype):
        runner.run({"x": np.ones(3, np.int16)})
