"""Writes timm's ResNet-18 as resnet18.onnx, with ImageNet's class names as labels.txt.

Usage: export.py FOLDER

It builds the graph from the published weights, so it needs no PyTorch:
pip install huggingface-hub onnx safetensors. The weights are Ross Wightman's, under Apache-2.0.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import json
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # The same 1,000 classes. timm's repository has no names.


class Graph:
    """Collects nodes. Each method takes tensors' names, and returns its result's."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def add(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{op.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def convolve(self, x: str, conv: str, norm: str, size: int, stride: int) -> str:
        x = self.add("Conv", x, f"{conv}.weight", pads=[size // 2] * 4, strides=[stride] * 2)
        parameters = (
            f"{norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var")
        )
        return self.add("BatchNormalization", x, *parameters)

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.add("Relu", self.convolve(x, f"{name}.conv1", f"{name}.bn1", 3, stride))
        y = self.convolve(y, f"{name}.conv2", f"{name}.bn2", 3, 1)
        if stride > 1:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 1, stride)
        return self.add("Relu", self.add("Add", x, y))


def resnet18() -> onnx.ModelProto:
    graph = Graph()
    x = graph.add("Relu", graph.convolve("image", "conv1", "bn1", 7, 2))
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for layer in (1, 2, 3, 4):
        x = graph.block(x, f"layer{layer}.0", stride=1 if layer == 1 else 2)
        x = graph.block(x, f"layer{layer}.1", stride=1)
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.add("Gemm", x, "fc.weight", "fc.bias", output="logits", transB=1)

    weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
    used = {name for node in graph.nodes for name in node.input}
    return helper.make_model_gen_version(
        helper.make_graph(
            graph.nodes,
            WEIGHTS,
            [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 224, 224])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
            [numpy_helper.from_array(weights[name], name) for name in sorted(used & set(weights))],
        ),
        opset_imports=[helper.make_opsetid("", 17)],
    )


def class_names() -> str:
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())["id2label"]
    return "".join(names[str(index)].split(",")[0] + "\n" for index in range(len(names)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Export a pretrained ResNet-18 to ONNX.")
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    model = resnet18()
    onnx.checker.check_model(model)
    files = {"resnet18.onnx": model.SerializeToString(), "labels.txt": class_names().encode()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        partial = folder / f"{name}.part"
        partial.write_bytes(content)
        print(partial.replace(folder / name))


if __name__ == "__main__":
    main()
