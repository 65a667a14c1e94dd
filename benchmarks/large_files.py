"""Prints the time and the peak memory of `tbuf` on large files, beside NumPy doing the same.

Usage: large_files.py TBUF [GIBIBYTES]. It needs three times that much room in TMPDIR.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOAD = "import numpy as np; a = np.load('in.npy'); "
LOAD_NPZ = "import numpy as np; a = np.load('in.npz')['a']; "
RANGE = "a.min(), a.max(), np.isnan(a).sum()"
SYNC = "; import os; os.fsync(os.open('out.npy', os.O_RDONLY))"

# How the input is saved, the command's arguments, and the same work in NumPy.
CASES = [
    ("np.save('in.npy', a)", "inspect in.npy", LOAD + RANGE),
    ("", "convert in.npy out.npy", LOAD + "np.save('out.npy', a)" + SYNC),
    (
        "",
        "convert in.npy out.npy --dtype float16",
        LOAD + "np.save('out.npy', a.astype('f2'))" + SYNC,
    ),
    (
        "np.save('in.npy', a.T)",
        "convert in.npy out.npy",
        LOAD + "np.save('out.npy', a.copy())" + SYNC,
    ),
    ("np.savez('in.npz', a=a)", "inspect in.npz", LOAD_NPZ + RANGE),
]


def measure(*command: str | Path) -> tuple[float, float]:
    """Returns seconds and peak MiB. This process stays small, as a child's peak starts at its."""
    began = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    seconds = time.perf_counter() - began
    Path("out.npy").unlink(missing_ok=True)
    return seconds, usage.ru_maxrss / 1024


def main(tbuf: Path, gibibytes: float) -> None:
    shape = (int(gibibytes * 8192), 32768)
    make = f"import numpy as np; a = np.random.default_rng(1).random({shape}, 'f4'); "
    print("| Input | Command | Peak MiB | NumPy's | Time over NumPy's |\n|---|---|---|---|---|")
    for saved_by, arguments, peer in CASES:
        if saved_by:
            measure(sys.executable, "-c", make + saved_by + "; import os; os.sync()")
        seconds, peak = measure(tbuf, *arguments.split())
        peer_seconds, peer_peak = measure(sys.executable, "-c", peer)
        source = f"`{saved_by}`" if saved_by else "The same"
        ratio = seconds / peer_seconds
        print(
            f"| {source} | `{arguments}` | {peak:.0f} | {peer_peak:.0f} | {ratio:.1f} |", flush=True
        )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    command = Path(sys.argv[1]).absolute()
    os.environ["TBUF_DEVICE"] = "cpu"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(command, float(sys.argv[2]) if len(sys.argv) == 3 else 2)
