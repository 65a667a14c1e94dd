"""Pickling, and memory that processes share."""

import copy
import mmap
import multiprocessing
import os
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from support import refused
from tensorbuf import Device, MemoryHandle, Quantization, Runner, Tensor, from_dlpack, import_memory

protocols = pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
BLOCK = np.arange(24, dtype=np.int8).reshape(2, 3, 4)
SCALES = Quantization.affine([0.1, 2, 3], [1, 2, 3], axis=1)
SHAREABLE = "cpu?shareable=1"


def facts(tensor):
    described = tensor.shape, tensor.dtype, tensor.layout, tensor.quantization
    return *described, tensor.device, tensor.read_only, tensor.tolist()


@protocols
def test_values_survive(protocol):
    values = [Device("sim"), Device("cpu?pool=1M"), SCALES]
    values += [Quantization.fix_point(-3), Quantization.affine(0.1, 7), from_dlpack(BLOCK).dtype]
    assert pickle.loads(pickle.dumps(values, protocol)) == values


@protocols
@pytest.mark.parametrize("device", ["cpu", "sim", "cpu?pool=1M"])
def test_tensors_survive_with_their_labels_and_device(protocol, device):
    whole = from_dlpack(BLOCK).with_layout("NCW").convert(device=device)
    tensors = [whole.with_quantization(SCALES), whole.T, whole[:, ::2], whole[1, 1, 1], whole[:0]]
    tensors += [whole.convert("bfloat16"), whole[0, :, 1].convert("int4")]
    for tensor in tensors:
        assert facts(pickle.loads(pickle.dumps(tensor, protocol))) == facts(tensor)


def test_a_vectorised_tensor_and_its_description_survive():
    array = np.arange(24, dtype=np.int8).reshape(1, 6, 2, 2)
    step = {"op": "convert", "inputs": ["x"], "outputs": ["y"], "fields": {"format": "chw4"}}
    x = {"name": "x", "shape": array.shape, "dtype": "int8"}
    runner = Runner({"inputs": [x], "ops": [step]}, "cpu")
    back = pickle.loads(pickle.dumps(runner.run({"x": array})["y"], 5))
    assert (back.nbytes, back.tolist(), back[0, 5].tolist()) == (
        32,
        array.tolist(),
        [[20, 21], [22, 23]],
    )
    assert repr(pickle.loads(pickle.dumps(runner.outputs))) == repr(runner.outputs)


@pytest.mark.parametrize("order", "CF")
def test_protocol_5_sends_the_memory_itself(order):
    array = np.ones((1024, 1024), np.float32, order)
    buffers = []
    stream = pickle.dumps(from_dlpack(array), 5, buffer_callback=buffers.append)
    back = pickle.loads(stream, buffers=buffers)
    assert len(stream) < 300
    assert (back.address, back.numpy().strides) == (array.ctypes.data, array.strides)
    assert sys.getsizeof(back) >= array.nbytes


def test_protocol_5_through_a_file_holds_the_bytes_once(tmp_path):
    tensor = from_dlpack(np.ones(1 << 22, np.uint8))
    tracemalloc.start()
    try:
        with open(tmp_path / "t", "wb") as file:
            pickle.dump(tensor, file, 5)
        assert tracemalloc.get_traced_memory()[1] < tensor.nbytes / 10
        with open(tmp_path / "t", "rb") as file:
            back = pickle.load(file)
        assert all(1 <= size / back.nbytes < 1.1 for size in tracemalloc.get_traced_memory())
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_buffers_may_arrive_unaligned_or_read_only_but_not_short(device):
    buffers = []
    stream = pickle.dumps(from_dlpack(np.arange(4.0)).to(device), 5, buffer_callback=buffers.append)
    received = memoryview(b"!" + buffers[0].raw())[1:]
    back = pickle.loads(stream, buffers=[received])
    assert (back.convert("int8").tolist(), back.read_only) == ([0, 1, 2, 3], device == "cpu")
    with refused("invalid_argument", "32 contiguous bytes, and was given one of 31"):
        pickle.loads(stream, buffers=[received[1:]])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_memory_of_its_own(duplicate):
    tensor = from_dlpack(BLOCK.copy())
    duplicate(tensor)[...] = 0
    assert tensor.tolist() == BLOCK.tolist()


def test_a_stored_pickle_still_loads():
    stored = bytes.fromhex(
        "80059589000000000000008c0974656e736f72627566948c0654656e736f72949394298194288c0674656e73"
        "6f72945d94284b014b02658c04696e7438948c024e43948c066c696e656172945d9468008c0c5175616e7469"
        "7a6174696f6e949394298194284b025d94473fd0000000000000615d944b00614e74946274948c0363707594"
        "9602000000000000000102948794622e"
    )
    expected = ((1, 2), "int8", "NC", Quantization.fix_point(2), Device("cpu"), False, [[1, 2]])
    assert facts(pickle.loads(stored)) == expected


def add_one_to_each(argument, pipe):
    for handle in (argument, pipe.recv()):
        tensor = import_memory(handle)
        tensor.numpy()[...] += 1
        pipe.send((tensor.layout, tensor.quantization))
    pipe.send(tensor.export_memory())
    pipe.recv()  # The descriptor is fetched from this process.


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_another_process_writes_into_the_same_memory(method):
    tensor = (
        from_dlpack(BLOCK).with_layout("NCW").with_quantization(SCALES).convert(device=SHAREABLE)
    )
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=add_one_to_each, args=(tensor.export_memory(), theirs))
    child.start()
    theirs.close()
    ours.send(tensor[1, :, ::2].export_memory())
    assert [ours.recv(), ours.recv()] == [("NCW", SCALES), ("CW", tensor[1].quantization)]
    returned = import_memory(ours.recv())
    ours.send(None)
    child.join()
    returned[0, 0] = 0

    expected = BLOCK + 1
    expected[1, :, ::2] += 1
    expected[1, 0, 0] = SCALES.zero_points[0]
    assert (child.exitcode, tensor.tolist()) == (0, expected.tolist())


def test_any_programs_descriptor_is_imported():
    with open(os.memfd_create("frame"), "r+b", buffering=0) as file:
        file.write(bytes(range(64)))
        handle = MemoryHandle("memfd", file.fileno(), (2, 2), "uint8", offset=8, strides=(16, 1))
        mapping = mmap.mmap(file.fileno(), 64)
    tensor = import_memory(handle, "cpu")
    assert (handle.type, handle.offset) == ("memfd", 8)
    handle.close()
    mapping[9] = 99
    assert tensor.tolist() == [[8, 99], [24, 25]]


def test_descriptors_are_closed():
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        import_memory(Tensor([8], "int8", SHAREABLE).export_memory("memfd"))
    assert len(os.listdir("/proc/self/fd")) == before


def test_misuse_of_handles_names_its_cause():
    with refused("unsupported", r"cpu\?shareable=1"):
        Tensor([8], "int8", "cpu").export_memory()
    with refused("unsupported", "cannot export"):
        from_dlpack(BLOCK).export_memory()
    tensor = Tensor([8], "int8", SHAREABLE)
    with refused("invalid_argument", "memfd, dma_buf or opaque_fd, not 'native'"):
        tensor.export_memory("native")
    with pytest.raises(OSError, match="Bad file"):
        MemoryHandle("memfd", -1, [8], "int8")
    handle = tensor.export_memory()
    with refused("out_of_range", "1048576"):
        import_memory(MemoryHandle("memfd", handle.fileno(), [1 << 20], "int8"), "cpu")
    with pytest.raises(TypeError, match="through multiprocessing"):
        pickle.dumps(handle)
    handle.close()
    handle.close()
    with pytest.raises(ValueError, match="closed"):
        import_memory(handle)
