"""`strop cache`."""

from pathlib import Path

from strop.jit.cache.folder import VARIABLE, open_folder
from strop.support import limits

from .terminal import print_json


def show(cache_dir: Path | None, clear: bool, as_json: bool) -> None:
    folder = open_folder(cache_dir)
    if folder and clear:
        folder.trim(0)
    sizes = [entry.size for entry in folder.entries()] if folder else []
    if as_json:
        where = folder and str(folder.path)
        counts = {"entries": len(sizes), "bytes": sum(sizes), "limit": limits.CACHE_BYTES}
        print_json({"folder": where} | counts)
    elif folder:
        print(f"folder   {folder.path}")
        print(f"entries  {len(sizes):,}")
        print(f"size     {sum(sizes) / 1e6:,.1f} MB of at most {limits.CACHE_BYTES / 1e6:,.0f} MB")
    else:
        print(f"The cache is off. Set {VARIABLE} to a folder, or unset it, to turn it on.")
