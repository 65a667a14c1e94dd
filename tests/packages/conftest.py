import shutil
import subprocess
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("support")

from support import CHECKOUT, run  # noqa: E402


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([CHECKOUT / "tools/package.sh", folder], check=True)
    deb, tarball, wheel = (next(folder.glob(f"*.{kind}")) for kind in ("deb", "tar.gz", "whl"))
    return SimpleNamespace(deb=deb, tarball=tarball, wheel=wheel)


@pytest.fixture(scope="session")
def git_remote(tmp_path_factory):
    """A repository with one commit: the checkout as it is now, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("remote")
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message=Snapshot"]):
        run(*git, *step, cwd=folder)
    commit = run("git", "rev-parse", "HEAD", cwd=folder).strip()
    return SimpleNamespace(url=folder.as_uri(), commit=commit)
