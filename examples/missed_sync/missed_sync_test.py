import signal
import subprocess


def run(*arguments):
    command = ["examples/missed_sync/missed_sync", *arguments]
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
