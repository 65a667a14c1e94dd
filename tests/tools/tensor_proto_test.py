"""TensorProto files, against what the onnx package writes and reads."""

import json
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

DTYPES = ["bool", "float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)
]
TEST_DATA = Path("/usr/share/libonnx-testdata/data")


def assert_same(path, array):
    found = numpy_helper.to_array(onnx.load_tensor(path))
    assert (found.dtype, found.shape) == (array.dtype, array.shape)
    assert found.tobytes() == array.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_bytes_and_lists_of_each_dtype(tbuf, dtype):
    array = (np.arange(15) - 7).reshape(3, 5).astype(getattr(ml_dtypes, dtype, dtype))
    as_bytes = numpy_helper.from_array(array, "x:0")
    as_list = helper.make_tensor("x:0", as_bytes.data_type, array.shape, array.ravel())
    assert not as_list.HasField("raw_data")
    for tensor in [as_bytes, as_list]:
        onnx.save_tensor(tensor, "in.pb")
        tbuf("convert", "in.pb", "out.pb", "--device", "sim")
        assert_same("out.pb", array)
        assert onnx.load_tensor("out.pb") == as_bytes


def test_lists_that_are_split_or_not_packed(tbuf):
    one_more = {"float32": b"\x25" + np.float32(3).tobytes(), "int64": b"\x38\3"}
    for dtype, unpacked in one_more.items():
        start = helper.make_tensor(
            "", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [2], [1, 2]
        )
        start.ClearField("dims")
        start.doc_string = "skipped"
        Path("input_0.pb").write_bytes(start.SerializeToString() + unpacked + b"\x0a\2\1\3")
        [found] = json.loads(tbuf("inspect", "input_0.pb", "--json"))
        assert (found["name"], found["shape"], found["first"]) == ("input_0", [1, 3], [1, 2, 3])


def test_other_messages_are_refused(tbuf):
    graph = helper.make_graph([], "graph", [], [])
    for message, says in [
        (helper.make_model(graph, producer_name="test"), "not an ONNX TensorProto"),
        (helper.make_model(graph), "not an ONNX TensorProto"),
        (numpy_helper.from_list([np.ones(2, np.float32)], "s"), "sequence"),
        (numpy_helper.from_optional(np.ones(2, np.float32), "o"), "optional"),
    ]:
        Path("a.pb").write_bytes(message.SerializeToString())
        tbuf("inspect", "a.pb", status=1, says=says)


@pytest.mark.skipif(not TEST_DATA.exists(), reason="it needs the package libonnx-testdata")
def test_onnxs_own_test_data(tbuf):
    for path in random.Random(1).sample(sorted(TEST_DATA.glob("pytorch-*/*/*/*.pb")), 20):
        tbuf("convert", path, "out.npy")
        assert_same(path, np.load("out.npy"))
