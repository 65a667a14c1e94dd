"""What `Tensor.dtype` returns."""

import numpy as np


class DType(str):
    """A dtype's name, which also equals NumPy's dtype and scalar type of that name."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, np.dtype | type):
            return super().__eq__(other)
        try:
            return super().__eq__(str(np.dtype(other)))
        except TypeError:  # It is abstract, as np.floating is.
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__
