"""Change a saved file's members or its manifest, and give it checksums that fit.

Machine code is trusted, and so are the manifest's claims about it: no check could tell that the
code writes more than the manifest says. Those claims get only values that no compiler would write.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from copy import deepcopy
from random import Random
from typing import Any

from strop.runtime.archive import MANIFEST, seal

from .samples import INTEGERS, SAVED, Sample

_CLAIMS = {
    "code",
    "inputs",
    "outputs",
    "constants",
    "checks",
    "slots",
    "device",
}  # a program's fields
_MALFORMED: list[Any] = [-1, 0.5, 2**64, {"a": 1}, [[{}]]]
_VALUES: list[Any] = [
    *_MALFORMED,
    None,
    True,
    False,
    "",
    "text",
    "tensor",
    "object",
    [],
    {},
    [0],
    ["a"],
]

Path = tuple[Any, ...]


def mutated(sample: Sample, random: Random) -> Sample:
    with zipfile.ZipFile(io.BytesIO(sample.files[SAVED])) as container:
        members = {name: container.read(name) for name in container.namelist()}
    compression, name = zipfile.ZIP_STORED, random.choice(list(members))
    match how := random.choice(["drop", "add", "compress", "text", *["field"] * 16]):
        case "drop":
            del members[name]
        case "add":
            members = {f"{name}0": random.randbytes(3)} | members
        case "compress":
            compression = zipfile.ZIP_DEFLATED
        case "text":
            whole = members[MANIFEST]
            members[MANIFEST] = random.choice([b"[" * 10**5, b"null", b"\xff", whole[:-9]])
        case "field":
            manifest = json.loads(members[MANIFEST])
            how = _change_field(manifest, random)
            members[MANIFEST] = json.dumps(manifest).encode()
    return sample.changed(how, SAVED, _packed(members, compression))


def _places(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the path to each value inside, with the list or the object that holds it."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield (*path, key), value
        yield from _places(value[key], (*path, key))


def _change_field(manifest: Any, random: Random) -> str:
    places = list(_places(manifest))
    path, holder = random.choice(places)
    key, how = path[-1], random.random()
    if "program" in path and not _CLAIMS.isdisjoint(path):
        holder[key] = random.choice(_MALFORMED)
    elif how < 0.15:
        del holder[key]
        return f"no {path}"
    elif how < 0.25 and isinstance(holder, list):
        holder.append(holder[key])
        return f"{path} twice"
    elif how < 0.7:  # a value of the right type gets furthest
        values = [*INTEGERS, *(each[inner[-1]] for inner, each in places)]
        holder[key] = deepcopy(random.choice([x for x in values if type(x) is type(holder[key])]))
    else:
        holder[key] = random.choice(_VALUES)
    return f"{path} = {str(holder[key])[:60]}"


def _packed(members: Mapping[str, bytes], compression: int) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as container:
        for name, content in members.items():
            container.writestr(zipfile.ZipInfo(name), content, compression)
        container.comment = bytes(8)
    file.write(seal(file, container.infolist()))
    return file.getvalue()
