import subprocess

PROGRAM = "tests/surface/public_names"


def symbols(file, which):
    command = ["nm", "--dynamic", "--demangle", "--format=just-symbols", which, file]
    return set(subprocess.check_output(command, text=True).splitlines())


def test_a_program_for_the_first_release_runs(tmp_path):
    subprocess.run([PROGRAM, tmp_path], check=True)


def test_the_library_exports_nothing_that_the_program_leaves_out():
    exported = symbols("libtbuf.so", "--defined-only")
    assert "tbuf::devices()" in exported
    used = symbols(PROGRAM, "--undefined-only") | symbols(PROGRAM, "--defined-only")
    assert {
        name for name in exported - used if not name.startswith(("typeinfo", "vtable"))
    } == set()
    assert all("tbuf::" in name for name in exported)
