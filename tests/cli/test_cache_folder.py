"""`strop cache`."""

from tests.cli.commands import data


def test_it_shows_and_clears_what_other_commands_keep(run, tmp_path, monkeypatch):
    assert "The cache is off" in run("cache clear")[1]
    monkeypatch.setenv("STROP_CACHE", str(tmp_path))
    assert run("run lookup.onnx in.npz -o out.npz")[0] == 0
    shown = data(run, "cache")
    assert shown["folder"] == str(tmp_path) and 0 < shown["entries"] < shown["bytes"]
    assert data(run, "cache --cache-dir absent")["entries"] == 0
    assert "entries  0" in run("cache clear")[1]
    assert (tmp_path / "lookup.onnx").exists() and not [*tmp_path.glob("*.entry")]
