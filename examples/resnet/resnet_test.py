"""The example on the pretrained ResNet-18, against ONNX Runtime's own Python package."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from PIL import Image, ImageOps

MODEL = Path(os.environ["TBUF_TEST_RESNET"], "resnet18.onnx")
LABELS = MODEL.with_name("labels.txt")
PHOTOGRAPH = "/usr/share/matplotlib/mpl-data/sample_data/grace_hopper.jpg"


def run(*arguments, device="cpu", program="resnet"):
    command = [f"examples/resnet/{program}", *arguments]
    environment = os.environ | {"TBUF_DEVICE": device}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def top_five(picture, model=MODEL, device="cpu"):
    result = run(model, picture, device=device)
    assert (result.returncode, result.stderr) == (0, "")
    rows = [line.split() for line in result.stdout.splitlines()]
    assert len(rows) == 5
    return {int(index): float(percent[:-1]) for percent, index in rows}


@pytest.fixture(scope="module")
def cropped(tmp_path_factory):
    """The photograph at the model's size, in a format that every decoder reads alike."""
    picture = Image.open(PHOTOGRAPH)
    side = min(picture.size) * 0.95
    left, top = ((size - side) / 2 for size in picture.size)
    path = tmp_path_factory.mktemp("pictures") / "cropped.png"
    picture.resize((224, 224), Image.BICUBIC, (left, top, left + side, top + side)).save(path)
    return path


@pytest.fixture(scope="module")
def expected(cropped):
    """The top five by NumPy and plain ONNX Runtime."""
    image = (np.asarray(Image.open(cropped)) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    feed = {"image": image.transpose(2, 0, 1)[None].astype(np.float32)}
    weights = np.exp(onnxruntime.InferenceSession(MODEL).run(None, feed)[0][0])
    return {index: 100 * weights[index] / weights.sum() for index in np.argsort(-weights)[:5]}


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_matches_plain_onnx_runtime(device, cropped, expected):
    found = top_five(cropped, device=device)
    assert list(found) == list(expected)
    assert found == pytest.approx(expected, abs=0.01)


def test_scales_and_crops_much_as_pillow_does(expected):
    assert top_five(PHOTOGRAPH) == pytest.approx(expected, abs=3)


def test_matches_its_c_api_to_the_bit():
    result = run(MODEL, "1", program="benchmark")
    assert (result.returncode, result.stderr) == (0, "")


def test_names_what_it_sees(tmp_path):
    output = run(MODEL, PHOTOGRAPH, LABELS).stdout
    assert "652 military uniform\n" in output

    as_notepad_saves = tmp_path / "labels.txt"
    as_notepad_saves.write_text(LABELS.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert run(MODEL, PHOTOGRAPH, as_notepad_saves).stdout == output


@pytest.mark.parametrize("orientation", range(2, 9))
def test_turns_a_cameras_photograph_upright(orientation, tmp_path):
    model = tmp_path / "brightest.onnx"
    graph = "(float[1,3,4,6] x) => (float[1,72] y) { y = Flatten(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}'), model)
    exif = Image.Exif()
    exif[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)  # The turn that undoes it.
    picture = Image.open(PHOTOGRAPH)
    picture.info["exif"] = exif.tobytes()
    exif[0x0112] = orientation
    path = tmp_path / "turned.jpg"
    ImageOps.exif_transpose(picture).save(path, exif=exif, quality=100, subsampling=0)
    assert top_five(path, model) == pytest.approx(top_five(PHOTOGRAPH, model), abs=0.2)


def test_takes_a_model_with_channels_last_half_floats_and_a_softmax(cropped, expected, tmp_path):
    model = onnx.load(MODEL)
    make_node, make_value = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    model.graph.node.insert(0, make_node("Cast", ["halves"], ["floats"], to=onnx.TensorProto.FLOAT))
    model.graph.node.insert(1, make_node("Transpose", ["floats"], ["image"], perm=[0, 3, 1, 2]))
    model.graph.node.append(make_node("Softmax", ["logits"], ["odds"]))
    model.graph.input[0].CopyFrom(make_value("halves", onnx.TensorProto.FLOAT16, [1, "h", "w", 3]))
    model.graph.output[0].name = "odds"
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True)
    assert top_five(cropped, tmp_path / "model.onnx") == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MODEL, LABELS), "cannot decode"),
        ((MODEL, PHOTOGRAPH, "missing.txt"), "missing.txt"),
        ((PHOTOGRAPH, PHOTOGRAPH), "cannot load the model"),
        (("/usr/share/libonnx-testdata/data/node/test_abs/model.onnx", PHOTOGRAPH), "[1, 3, H, W]"),
    ],
)
def test_says_which_file_is_wrong(arguments, message):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
