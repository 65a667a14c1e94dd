from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, overload

from numpy.typing import DTypeLike, NDArray

__version__: str

class _Array(Protocol):
    def __dlpack__(self) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...

_Path: TypeAlias = str | PathLike[str]
_PerChannel: TypeAlias = float | Sequence[float] | NDArray[Any] | None
_Box: TypeAlias = tuple[int, int, int, int]

class Error(RuntimeError):
    code: Literal[
        "invalid_argument",
        "out_of_range",
        "unavailable",
        "unsupported",
        "out_of_memory",
        "io",
        "device",
        "hazard",
    ]

class Device:
    def __init__(self, uri: Device | str | None = None) -> None: ...
    @property
    def uri(self) -> str: ...
    @property
    def backend(self) -> str: ...
    @property
    def description(self) -> str: ...

class DeviceInfo:
    @property
    def uri(self) -> str: ...
    @property
    def backend(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def available(self) -> bool: ...
    @property
    def reason(self) -> str: ...

class Quantization:
    @staticmethod
    def fix_point(position: int) -> Quantization: ...
    @overload
    @staticmethod
    def affine(scale: float, zero_point: int = 0) -> Quantization: ...
    @overload
    @staticmethod
    def affine(
        scale: Sequence[float] | NDArray[Any],
        zero_point: Sequence[int] | NDArray[Any] = (),
        *,
        axis: int,
    ) -> Quantization: ...
    @property
    def scales(self) -> list[float]: ...
    @property
    def zero_points(self) -> list[int]: ...
    @property
    def axis(self) -> int | None: ...

class TensorDesc:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def layout(self) -> str: ...
    @property
    def quantization(self) -> Quantization | None: ...

class Tensor:
    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike, device: Device | str | None = None
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def layout(self) -> str: ...
    @property
    def quantization(self) -> Quantization | None: ...
    @property
    def device(self) -> Device: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def read_only(self) -> bool: ...
    @property
    def address(self) -> int: ...
    def with_layout(self, layout: str) -> Tensor: ...
    def with_quantization(self, quantization: Quantization | None) -> Tensor: ...
    def to(self, device: Device | str) -> Tensor: ...
    def convert(
        self,
        dtype: DTypeLike | None = None,
        *,
        layout: str | None = None,
        quantization: Quantization | None = None,
        mean: _PerChannel = None,
        stddev: _PerChannel = None,
        reverse_channels: bool = False,
        device: Device | str | None = None,
    ) -> Tensor: ...
    def copy_from(
        self,
        source: _Array,
        *,
        mean: _PerChannel = None,
        stddev: _PerChannel = None,
        reverse_channels: bool = False,
    ) -> None: ...
    def numpy(self) -> NDArray[Any]: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...

class Frame:
    def __init__(
        self, format: str, planes: Sequence[_Array] | _Array, color: str = "bt601"
    ) -> None: ...
    @property
    def format(self) -> str: ...
    @property
    def color(self) -> str: ...
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    def crop(self, x: int, y: int, width: int, height: int) -> Frame: ...

class FrameMapping:
    @property
    def source(self) -> _Box: ...
    @property
    def target(self) -> _Box: ...
    @overload
    def to_source(self, x: float, y: float) -> tuple[float, float]: ...
    @overload
    def to_source(self, x: float, y: float, width: float, height: float) -> _Box: ...
    @overload
    def to_source(self, box: Sequence[float] | NDArray[Any]) -> _Box: ...

class _TensorStatistics(TypedDict):
    bytes_staged: int
    remedy: str

class _Statistics(TypedDict):
    jobs: int
    bytes_staged: int
    tensors: dict[str, _TensorStatistics]

class Runner:
    def __init__(
        self, pipeline: _Path | Mapping[str, Any], device: Device | str | None = None
    ) -> None: ...
    @property
    def device(self) -> Device: ...
    @property
    def inputs(self) -> dict[str, TensorDesc]: ...
    @property
    def outputs(self) -> dict[str, TensorDesc]: ...
    def run(
        self, inputs: Mapping[str, _Array], outputs: Mapping[str, _Array] | None = None
    ) -> dict[str, Tensor]: ...
    def statistics(self) -> _Statistics: ...

def devices() -> list[DeviceInfo]: ...
def from_dlpack(array: _Array, *, device: Device | str | None = None) -> Tensor: ...
def wrap_device(
    address: int,
    shape: Sequence[int],
    dtype: DTypeLike,
    device: Device | str,
    *,
    strides: Sequence[int] | None = None,
    owner: object = None,
) -> Tensor: ...
def preprocess(
    frames: Iterable[Frame] | Frame,
    out: _Array,
    *,
    fit: str = "stretch",
    filter: str = "bilinear",
    antialias: bool = False,
    order: str = "rgb",
    pad: _PerChannel = 0,
    mean: _PerChannel = None,
    stddev: _PerChannel = None,
) -> list[FrameMapping]: ...
def load(
    path: _Path,
    device: Device | str | None = None,
    *,
    name: str | None = None,
    dtype: DTypeLike | None = None,
    shape: Sequence[int] | None = None,
) -> Tensor: ...
def save(path: _Path, tensors: _Array | Mapping[str, _Array]) -> None: ...
