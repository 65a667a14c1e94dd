"""Runs programs as a user would, with nothing of the checkout in their environment."""

import os
import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CONSUMER = CHECKOUT / "tests/packages/consumer"
PIPELINE = CONSUMER / "pipeline.json"
VERSION = re.search(r'TBUF_VERSION "(.+)"', (CHECKOUT / "include/tbuf/tbuf.h").read_text())[1]
NORMALISED = [4.5, 19.5, 4.5, 12, 3.375, 7.125]

_CHECKOUTS_OWN = {
    "DLPACK_PATH",
    "LD_LIBRARY_PATH",
    "NANOBIND_PATH",
    "PYTHONPATH",
    "PYTHON_INCLUDE_PATH",
    "TBUF_DEVICE",
    "TBUF_PLUGIN_PATH",
}


def attempt(*command, cwd="/", **variables):
    env = {name: value for name, value in os.environ.items() if name not in _CHECKOUTS_OWN}
    env |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


def check_consumer(*command, device="sim", plugins=("phys",), **options):
    """Runs consumer/main.cc or main.py, which must find the backends in `plugins`."""
    version, values, backends = run(*command, PIPELINE, device, **options).splitlines()
    assert version == VERSION
    assert [float(value) for value in values.split()] == NORMALISED
    assert set(backends.split()) >= {"cpu", "sim", *plugins}


def search_path(binary):
    """The folders that a binary names for its libraries."""
    found = re.search(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "--dynamic", binary))
    return found[1].split(":") if found else []
