import os
import subprocess
from pathlib import Path

import pytest

COMMAND = Path(os.environ["TBUF_COMMAND"]).absolute()
PLUGINS = [str(Path(p).absolute()) for p in os.environ["TBUF_PLUGIN_PATH"].split(":") if p]


@pytest.fixture
def tbuf(tmp_path, monkeypatch):
    """Runs the command in an empty folder. A failure must leave one message and no file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TBUF_PLUGIN_PATH", ":".join(PLUGINS))
    monkeypatch.setenv("TBUF_DEVICE", "cpu")

    def run(*arguments, status=0, says=(), warns=False, **options):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        options.setdefault("stdout", subprocess.PIPE)
        done = subprocess.run(
            [COMMAND, *arguments], stderr=subprocess.PIPE, text=True, timeout=120, **options
        )
        assert done.returncode == status, done.stderr
        if status == 0 and warns:
            assert done.stderr.startswith("tbuf: warning: ") and done.stderr.count("\n") == 1
        elif status == 0:
            assert done.stderr == ""
        else:
            assert done.stderr.startswith("tbuf: ") and done.stderr.count("\n") == 1, done.stderr
            assert before == {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        for part in [says] if isinstance(says, str) else says:
            assert part in done.stderr
        return done.stdout

    run.path = COMMAND
    return run
