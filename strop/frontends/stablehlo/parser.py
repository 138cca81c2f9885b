"""Parse a file of text, of bytecode or with a portable artifact, and have MLIR verify it."""

import codecs
import re
from contextlib import suppress
from typing import Any

import numpy as np

from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder.stablehlo.mlir import ir, new_context, stablehlo
from strop.support import limits

_BYTECODE = b"ML\xefR"
_PORTABLE = re.compile(_BYTECODE + rb".{1,9}?StableHLO_v", re.S)  # the version, then the producer
_MOST_BRACKETS = 16 * limits.NESTING
_NO_BRACKETS = bytes(set(range(256)) - set(b"([{<>}])"))

# Our MLIR lacks these dialects, and parses their operations only in its generic form.
_GENERIC_FORMS = {
    rb"= chlo\.top_k ?\((%[^,]+), k = (\d+)(, [^)]*)?\)( \{\w+\..*\})? : (tensor<\S*>) ->": (
        rb'= "chlo.top_k"(\1) {k = \2\3} : (\5) ->'
    ),
    rb"= ([cm]hlo\.\w+) (%[^:{\n]+)(\{[^}]*\} )?: ((?:tensor<\S*>(?:, )?)+) ->": (
        rb'= "\1"(\2) \3: (\4) ->'
    ),
    rb"= (mhlo\.\w+) (%[^:,\s]+) : (tensor<\S*>)": rb'= "\1"(\2) : (\3) -> \3',
    rb"= (sdy\.(?:sharding_constraint|reshard)) (%\S+) <.*? : (tensor<\S*>)": (
        rb'= "\1"(\2) : (\3) -> \3'
    ),
    rb'("chlo\.\w+"\([^)]*\)) <(\{[^}]*\})> :': rb"\1 \2 :",
    rb"sdy\.mesh @.*": b"",
}
_RESOURCE = re.compile(r'^ +(\S+|".*"): "0x[0-9A-F]{8}([0-9A-F]*)"', re.M)  # after its alignment


def parse(content: bytes, name: str) -> Any:
    """Damaged content can crash MLIR, so call this only through `isolated`."""
    context, complaints = new_context(), list[str]()
    context.allow_unregistered_dialects = True

    def note(diagnostic: Any) -> bool:  # or else MLIR prints it
        with suppress(RuntimeError):  # it quotes what is not UTF-8
            complaints.append(diagnostic.message)
        return True

    handler = context.attach_diagnostic_handler(note)
    try:
        if _PORTABLE.match(content):
            module = stablehlo.deserialize_portable_artifact(context, content)
        else:
            is_text = not content.startswith(_BYTECODE)
            module = ir.Module.parse(_parseable(content) if is_text else content, context)
        module.operation.verify()
        return module
    except (ir.MLIRError, ValueError) as error:
        reason = (complaints[0] if complaints else str(error))[:1000]
        if "does not implement the bytecode interface" in reason:
            raise UnsupportedError(f"give {name} as text: {reason}") from None
        raise ModelError(f"{name} is not a valid StableHLO module: {reason}") from None
    finally:
        handler.detach()


def _parseable(text: bytes) -> bytes:
    text = text.removeprefix(codecs.BOM_UTF8)
    # MLIR's parser recurses, and would overflow the stack.
    code = re.sub(rb'"(?:[^"\\\n]++|\\.)*+"|//.*|->', b"", text)
    brackets = np.frombuffer(code.translate(None, _NO_BRACKETS), np.uint8)
    depths = np.cumsum(np.where(np.isin(brackets, list(b"([{<")), 1, -1))
    limits.require(int(depths.max(initial=0)), _MOST_BRACKETS, "a depth of {} brackets")
    for custom, generic in _GENERIC_FORMS.items():
        text = re.sub(custom, generic, text)
    return text


def resources(module: Any) -> dict[str, bytes]:
    """Return the bytes that `dense_resource` attributes name. Only MLIR's printer shows them."""
    section = module.operation.get_asm(assume_verified=True).rpartition("{-#")[2]
    return {name: bytes.fromhex(digits) for name, digits in _RESOURCE.findall(section)}
