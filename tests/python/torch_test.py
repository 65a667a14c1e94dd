"""DLPack against PyTorch on the CPU. It is imported second, and must still get its libstdc++."""

import gc

import pytest
import tensorbuf
import torch
from torch.multiprocessing.reductions import StorageWeakRef

NARROW_FLOATS = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", *NARROW_FLOATS]
)
def test_strided_tensors_are_shared_both_ways(dtype):
    theirs = torch.arange(24).to(getattr(torch, dtype)).reshape(2, 3, 4).permute(2, 0, 1)[1:]
    ours = tensorbuf.from_dlpack(theirs)
    assert (ours.dtype, ours.shape, ours.strides) == (dtype, theirs.shape, theirs.stride())
    assert ours.convert("float64", device="sim").numpy().tolist() == theirs.double().tolist()
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.stride()) == (theirs.dtype, theirs.stride())
    assert back.data_ptr() == theirs.data_ptr()


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_floats_narrow_as_pytorchs_do(dtype):
    values = torch.randn(10_000, generator=torch.Generator().manual_seed(1)) * 20
    ours = torch.from_dlpack(tensorbuf.from_dlpack(values).convert(dtype))
    assert torch.equal(ours.view(torch.uint8), values.to(ours.dtype).view(torch.uint8))


def test_memory_lives_as_long_as_its_last_user():
    theirs = torch.ones(4)
    storage = StorageWeakRef(theirs.untyped_storage())
    back = torch.from_dlpack(tensorbuf.from_dlpack(theirs))
    del theirs
    gc.collect()
    assert not storage.expired()
    del back
    assert storage.expired()


def test_a_runner_reads_and_writes_pytorchs_tensors():
    step = {"op": "convert", "inputs": ["x"], "outputs": ["y"], "fields": {"dtype": "bfloat16"}}
    pipeline = {"inputs": [{"name": "x", "shape": [5], "dtype": "int64"}], "ops": [step]}
    y = torch.zeros(5, dtype=torch.bfloat16)
    tensorbuf.Runner(pipeline, "sim").run({"x": torch.arange(5)}, {"y": y})
    assert y.tolist() == [0, 1, 2, 3, 4]


def test_pytorchs_own_refusal_comes_through():
    with pytest.raises(BufferError, match="detach"):
        tensorbuf.from_dlpack(torch.ones(1, requires_grad=True))


def test_asarray_misreads_a_host_tensor_as_the_manual_warns():
    ours = tensorbuf.from_dlpack(torch.arange(3))
    assert (torch.asarray(ours).dtype, len(torch.asarray(ours))) == (torch.float32, 6)
    assert torch.from_dlpack(ours).tolist() == [0, 1, 2]


def test_a_callable_may_compute_with_pytorch():
    step = {"op": lambda x: torch.from_numpy(x).cumsum(0), "inputs": ["x"], "outputs": ["y"]}
    pipeline = {"inputs": [{"name": "x", "shape": [3], "dtype": "int64"}], "ops": [step]}
    assert tensorbuf.Runner(pipeline, "sim").run({"x": torch.arange(3)})["y"].tolist() == [0, 1, 3]
