"""Indexing, reshaping, scalars and repr, against NumPy."""

import operator
import random

import numpy as np
import pytest
from support import refused
from tensorbuf import Quantization, Tensor, from_dlpack

devices = pytest.mark.parametrize("device", ["cpu", "sim"])
BLOCK = np.arange(120, dtype=np.int16).reshape(2, 3, 4, 5)


def random_index(rng, shape):
    def part(size):
        if size > 0 and rng.random() < 0.3:
            return rng.choice([int, np.int64])(rng.randrange(-size, size))
        begin, end = (rng.choice([None, None, rng.randint(-size - 2, size + 2)]) for _ in "be")
        return slice(begin, end, rng.choice([None, 1, 2, 3]))

    parts = [part(size) for size in shape]
    first = rng.randint(0, len(parts))
    parts[first : rng.randint(first, len(parts))] = [...]
    if len(shape) < 6 and rng.random() < 0.3:
        parts.insert(rng.randint(0, len(parts)), None)
    return tuple(parts)


@devices
def test_chains_of_views_read_and_write_what_numpys_do(device):
    rng = random.Random(1)
    for _ in range(400):
        model = BLOCK.copy()
        whole = from_dlpack(model).convert(device=device)
        theirs, ours = model, whole
        for _ in range(3):
            index = random_index(rng, theirs.shape)
            axes = rng.sample(range(theirs.ndim), theirs.ndim)
            step = rng.choice(
                [operator.itemgetter(index), operator.methodcaller("transpose", axes)]
            )
            theirs, ours = step(theirs), step(ours)
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)
        np.testing.assert_array_equal(ours.reshape(-1).numpy(), theirs.reshape(-1), strict=True)
        assert (ours.ndim, ours.size, ours.tolist()) == (theirs.ndim, theirs.size, theirs.tolist())

        shape = [rng.choice([size, size, 1]) for size in theirs.shape[rng.randint(0, 2) :]]
        value = rng.choice([-7, -np.arange(np.prod(shape, dtype=int)).reshape(shape)])
        theirs[...] = ours[...] = value
        np.testing.assert_array_equal(whole.numpy(), model)


@devices
def test_a_tensor_is_a_sequence_of_its_rows(device):
    tensor = from_dlpack(BLOCK[0, 0]).to(device)
    assert len(tensor) == 4
    assert [row.tolist() for row in tensor] == BLOCK[0, 0].tolist()
    assert [int(row[0]) for row in reversed(tensor)] == [15, 10, 5, 0]
    assert (7 in tensor[1], 7 in tensor[0], max(tensor[2]).item()) == (True, False, 14)
    for call in (len, iter):
        with pytest.raises(TypeError, match="no axes"):
            call(tensor[0, 0])


def test_an_index_keeps_the_letters_and_scales_of_the_axes_that_stay():
    scales = Quantization.affine([1, 2, 4], [0, 1, 2], axis=1)
    tensor = from_dlpack(BLOCK).with_layout("NCHW").with_quantization(scales)
    real = tensor.convert("float32").numpy()
    layouts = {(0,): "CHW", (..., 1): "NCH", (0, 2): "HW", (None, 0): "", (1, 1, 1, 1): ""}
    for index, layout in layouts.items():
        assert tensor[index].layout == layout
        np.testing.assert_array_equal(tensor[index].convert("float32").numpy(), real[index])
    assert tensor[:, 1:].quantization == Quantization.affine([2, 4], [1, 2], axis=1)
    assert tensor.T.layout == "WHCN"


def test_an_index_that_no_view_can_serve_is_refused():
    tensor = from_dlpack(BLOCK)
    for index in (2, -3, (0, 0, 4), (0,) * 5, (..., ...), 1 << 80):
        with pytest.raises(IndexError):
            tensor[index]
    for index in ([0, 1], np.array([0]), True, 1.0, "N", tensor[0, 0, 0, :1]):
        with pytest.raises(TypeError, match="integers, slices"):
            tensor[index]
    with pytest.raises(ValueError, match="backward"):
        tensor[::-1]
    with pytest.raises(ValueError, match="zero"):
        tensor[::0]
    assert tensor[tensor[0, 0, 0, 1]].address == tensor[1].address


@devices
def test_assignment_converts_and_may_overlap(device):
    tensor = from_dlpack(np.arange(6, dtype=np.uint8)).to(device)
    tensor[1:] = tensor[:-1]
    tensor[0], tensor[1], tensor[4:] = 300, True, [8.0, 9.0]
    assert tensor.tolist() == [255, 1, 1, 2, 8, 9]
    with pytest.raises(ValueError, match=r"broadcast shape \(2,\) to \(6,\)"):
        tensor[:] = [1, 2]
    with pytest.raises(TypeError, match="not NoneType"):
        tensor[0] = None
    with refused("invalid_argument", "read-only"):
        from_dlpack(np.frombuffer(b"ab", np.uint8))[0] = 1
    assert tensor.tolist() == [255, 1, 1, 2, 8, 9]


@devices
def test_reshape_copies_only_where_it_must(device):
    tensor = from_dlpack(BLOCK).to(device)
    assert tensor.reshape(6, -1).shape == tensor.reshape((6, 20)).shape == (6, 20)
    assert tensor[:, :, ::2].reshape(6, 2, 5, copy=False).address == tensor.address
    assert tensor.address not in (
        tensor.T.reshape(-1).address,
        tensor.reshape(-1, copy=True).address,
    )
    with refused("invalid_argument", "without a copy"):
        tensor.T.reshape(-1, copy=False)
    with refused("invalid_argument", "120 elements, not 7"):
        tensor.T.reshape(7)
    with pytest.raises(TypeError, match="a shape is integers"):
        tensor.reshape(2.0, 60)
    assert tensor.transpose(1, 0, 2, 3).shape == (3, 2, 4, 5)


@devices
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", False),
        ("bool", True),
        ("uint8", 55),
        ("int4", -8),
        ("int64", -(1 << 63)),
        ("uint64", (1 << 64) - 1),
        ("float16", 0.0),
        ("bfloat16", -2.5),
        ("float8_e4m3fn", 1.75),
        ("float64", 0.1),
    ],
)
def test_one_element_is_a_number(device, dtype, value):
    row = from_dlpack(np.array([value])).convert(dtype, device=device)
    for tensor in (row, row[0]):
        assert (bool(tensor), int(tensor), float(tensor)) == (bool(value), int(value), float(value))
        assert (tensor.item(), type(tensor.item())) == (value, type(value))
    assert row[0] == value and row[0] == row[0] and row[0] != 3 and f"{row[0]}" == f"{value}"


def test_several_elements_are_not_a_number():
    digits = from_dlpack(np.frombuffer(b"42", np.uint8))
    for call in (int, float, operator.index):
        with pytest.raises(TypeError, match=r"uint8 \[2\]"):
            call(digits)
    with pytest.raises(ValueError, match="2 elements"):
        digits.item()
    assert from_dlpack(np.zeros(2)) and digits[:0]
    assert (round(digits[0]), round(digits[0], -1)) == (52, 50)
    assert (digits > 51).tolist() == [True, False]
    assert (bytes(digits), bytes(digits[0]), f"{digits[0]:#x}") == (b"42", b"4", "0x34")
    assert digits in [None, digits[:], digits] and {digits: 1}[digits] == 1


@devices
@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (2, 2), (2000,), (7, 8, 2, 300)])
def test_repr_shows_the_values_as_numpy_does(device, shape):
    array = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    text = repr(from_dlpack(array).to(device))
    assert text.startswith(f"<Tensor 'tensor' int32 {list(shape)} on {device}")
    assert text.endswith(np.array2string(array, separator=", ") + ">")


def test_repr_fetches_only_what_it_shows_and_never_fails():
    ends = Tensor([1 << 16], "bfloat16", "sim")
    assert "unreadable" in repr(ends)
    ends[:8], ends[-8:] = 1, 2
    assert repr(ends).endswith("[1., 1., 1., ..., 2., 2., 2.]>")
