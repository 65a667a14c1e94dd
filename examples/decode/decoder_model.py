"""Generates a small decoder with random weights, in the form that language models are exported."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper  # type: ignore[import-not-found, unused-ignore]

VOCABULARY, LAYERS, HEADS, HEAD_SIZE = 256, 4, 4, 64

# Each cache comes out under one name and goes in under another.
CACHES = {
    f"present.{layer}.{kind}": f"past.{layer}.{kind}"
    for layer in range(LAYERS)
    for kind in ("key", "value")
}


def make_decoder() -> bytes:
    """Its attention writes only the new tokens if `present` is the memory of `past`."""
    random = np.random.default_rng(0)
    width = HEADS * HEAD_SIZE
    weights, nodes = [], []

    def weight(name: str, rows: int, columns: int, spread: float) -> str:
        values = random.normal(0, spread, (rows, columns)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, name))
        return name

    def node(op: str, inputs: list[str], output: str) -> str:
        nodes.append(helper.make_node(op, inputs, [output]))
        return output

    def linear(x: str, output: str, columns: int = width) -> str:
        return node("MatMul", [x, weight(f"{output}.weight", width, columns, 0.1)], output)

    x = node("Gather", [weight("embedding", VOCABULARY, width, 1), "tokens"], "embedded")
    for layer in range(LAYERS):
        presents = [f"present.{layer}.key", f"present.{layer}.value"]
        projections = [linear(x, f"{kind}.{layer}") for kind in ("query", "key", "value")]
        attention = helper.make_node(
            "GroupQueryAttention",
            [*projections, *(CACHES[name] for name in presents), "last", "length"],
            [f"attended.{layer}", *presents],
            domain="com.microsoft",
            num_heads=HEADS,
            kv_num_heads=HEADS,
        )
        nodes.append(attention)
        x = node("Tanh", [node("Add", [x, f"attended.{layer}"], f"sum.{layer}")], f"x.{layer}")
    linear(x, "logits", VOCABULARY)

    value, real = helper.make_tensor_value_info, TensorProto.FLOAT
    inputs = [
        value("tokens", TensorProto.INT64, [1, "new"]),
        value("last", TensorProto.INT32, [1]),  # The position of the last new token.
        value("length", TensorProto.INT32, []),  # One more than that.
        *(value(name, real, [1, HEADS, "past", HEAD_SIZE]) for name in CACHES.values()),
    ]
    outputs = [
        value("logits", real, [1, "new", VOCABULARY]),
        *(value(name, real, [1, HEADS, "past + new", HEAD_SIZE]) for name in CACHES),
    ]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "decoder", inputs, outputs, weights)
    return bytes(helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString())
