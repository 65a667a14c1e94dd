import glob
import subprocess

import pytest

PROGRAM = "tests/surface/public_names"
LATER_PROGRAMS = sorted(set(glob.glob("tests/surface/*_names")) - {PROGRAM})


def symbols(file, which):
    command = ["nm", "--dynamic", "--demangle", "--format=just-symbols", which, file]
    return set(subprocess.check_output(command, text=True).splitlines())


@pytest.mark.parametrize("program", [PROGRAM, PROGRAM + "_v1"], ids=["rebuilt", "as compiled"])
def test_a_program_for_the_first_release_runs(program, tmp_path):
    subprocess.run([program, tmp_path], check=True)


@pytest.mark.parametrize("program", LATER_PROGRAMS)
def test_a_program_for_later_names_runs(program, tmp_path):
    subprocess.run([program, tmp_path], check=True)


def test_classes_keep_their_layouts_and_vtables():
    frozen, today = (
        subprocess.check_output(f"tests/surface/{program}", text=True).splitlines()
        for program in ("class_layout_v1", "class_layout")
    )
    assert any("vtable offset" in line for line in frozen)
    assert today == frozen


def test_the_soname_has_a_version():
    assert "[libtbuf.so.1]" in subprocess.check_output(["readelf", "-d", "libtbuf.so"], text=True)


def test_the_library_exports_nothing_that_the_program_leaves_out():
    exported = symbols("libtbuf.so", "--defined-only")
    assert "tbuf::devices()" in exported
    used = symbols(PROGRAM, "--undefined-only") | symbols(PROGRAM, "--defined-only")
    for program in LATER_PROGRAMS:
        used |= symbols(program, "--undefined-only") | symbols(program, "--defined-only")
    assert {
        name for name in exported - used if not name.startswith(("typeinfo", "vtable"))
    } == set()
    assert all("tbuf::" in name for name in exported)
