import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

from strop.support.files import replacing


@pytest.fixture(params=["unnamed", "named"])
def path(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    (path := tmp_path / "file").write_bytes(b"old")
    return path


def write(path):
    with replacing(path) as file:
        file.write(b"new")


def test_links_and_permissions_stay(path):
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    write(link)
    assert link.is_symlink() and path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert sorted(os.listdir(path.parent)) == ["file", "link"]


def test_a_new_file_has_the_usual_permissions(path):
    write(new := path.with_name("new"))
    assert new.stat().st_mode == path.stat().st_mode


def test_a_full_disk(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(path)
    assert path.read_bytes() == b"old" and os.listdir(path.parent) == ["file"]


def test_a_missing_directory_is_named(path):
    with pytest.raises(FileNotFoundError, match="missing/file"):
        write(path.parent / "missing" / "file")


def test_a_killed_writer(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    program = f"""
import os, strop.support.files
with strop.support.files.replacing({str(path)!r}) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), {int(signal.SIGKILL)})
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert path.read_bytes() == b"old"


def test_a_pipe_stays_one(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new" and pipe.is_fifo()
