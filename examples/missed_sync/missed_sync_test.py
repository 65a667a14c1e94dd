import signal
import subprocess
from pathlib import Path

SOURCE = Path("examples/missed_sync/missed_sync.cc").read_text().splitlines()
COPY, READ = (
    f"missed_sync.cc:{number} in main"
    for number, line in enumerate(SOURCE, 1)
    if "copy_tensor_buffer" in line or "values[99]" in line
)


def run(*arguments, under=()):
    command = [*under, "examples/missed_sync/missed_sync", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_right_program_is_left_alone():
    result = run("none")
    assert (result.returncode, result.stdout, result.stderr) == (0, "The last score is 7\n", "")


def test_cpu_hides_both_faults():
    for missed in ("write", "read"):
        assert run(missed, "cpu").stdout == "The last score is 7\n"


def test_a_missed_sync_for_write_throws():
    result = run("write")
    assert result.returncode == 1
    assert "bytes [0, 100) of 'pixels'" in result.stderr
    assert "call sync_for_write" in result.stderr


def test_a_short_sync_for_read_traps():
    result = run("read")
    assert (result.returncode, result.stdout) == (-signal.SIGABRT, "")
    assert "bytes [100, 400) of 'scores'" in result.stderr
    assert "call sync_for_read" in result.stderr


def test_reports_lead_to_the_lines():
    assert COPY in run("write").stderr
    _, writer, reader = run("read").stderr.split(" at\n")
    assert COPY in writer
    assert READ in reader


def test_keep_going_reports_at_exit_and_fails():
    for missed in ("write", "read"):
        result = run(missed, "sim?keep_going=1")
        assert result.returncode == 1
        assert result.stdout.startswith("The last score is")
        assert COPY in result.stderr
        assert result.stderr.endswith("tbuf: sim: 1 fault in this run\n")
    assert run("none", "sim?keep_going=1").returncode == 0


def test_under_valgrind_it_runs_and_says_what_is_off():
    result = run("none", under=["valgrind", "--quiet", "--error-exitcode=9"])
    assert (result.returncode, result.stdout) == (0, "The last score is 7\n")
    assert "traps are off under valgrind" in result.stderr
