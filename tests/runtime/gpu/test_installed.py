import pytest

from strop.runtime.gpu import installed


@pytest.mark.parametrize("kind", ["cuda", "rocm"])
def test_it_takes_the_driver_and_a_visible_gpu(kind, tmp_path, monkeypatch):
    monkeypatch.setitem(installed._FILES, kind, (str(node := tmp_path / "node"),))
    monkeypatch.setattr(installed, "find_library", lambda name: None)
    monkeypatch.setattr(installed.rocm, "runtimes", lambda: ["libamdhip64.so"])
    for name in installed._VISIBLE[kind]:
        monkeypatch.setenv(name, "1")
    assert not installed.is_installed(kind)
    node.touch()
    assert installed.is_installed(kind)
    for hidden in ("", "-1"):
        monkeypatch.setenv(installed._VISIBLE[kind][0], hidden)
        assert not installed.is_installed(kind)
    monkeypatch.delenv(installed._VISIBLE[kind][0])
    monkeypatch.setattr(installed.rocm, "runtimes", list)
    assert installed.is_installed(kind) == (kind == "cuda")


def test_only_opencl_drivers_that_take_spirv_count(tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    (tmp_path / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert not installed.is_installed("opencl")
    (tmp_path / "intel.icd").write_text("/usr/lib/intel-opencl/libigdrcl.so\n")
    for chosen in (tmp_path, tmp_path / "intel.icd", "libpocl.so.2"):
        monkeypatch.setenv("OCL_ICD_VENDORS", str(chosen))
        assert installed.is_installed("opencl")
