import os
import subprocess

import pytest

from streamlearn.archives.atomic import replacing


@pytest.mark.parametrize("name", ["model.npz", "[odd]*", "n" * 255])
def test_the_old_file_stands_until_the_new_one_is_whole(name, tmp_path):
    path = tmp_path / name
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new" and [*tmp_path.iterdir()] == [path]


def test_a_link_and_the_permissions_are_kept(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_only_dead_writers_files_are_cleared_away(tmp_path):
    with subprocess.Popen(["true"]) as ended:
        pass
    dead, alive = (tmp_path / f".model.{pid}.00.tmp" for pid in (ended.pid, os.getpid()))
    dead.touch()
    alive.touch()
    with replacing(tmp_path / "model"):
        pass
    assert alive.exists() and not dead.exists()
