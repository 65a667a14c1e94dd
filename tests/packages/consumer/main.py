"""A user's program: runs a pipeline on the device that it is given, and prints the result."""

import sys

import numpy as np
import tensorbuf

pixels = np.array([[[[10, 20, 30], [40, 50, 60]]]], np.uint8)
outputs = tensorbuf.Runner(sys.argv[1], sys.argv[2]).run({"image": pixels})

print(tensorbuf.__version__)
print(*outputs["normalised"].numpy().flat)
print(*(device.backend for device in tensorbuf.devices()))
