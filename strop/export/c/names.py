"""Users' names as C identifiers, comments and strings."""

import ctypes
import json
import re
from collections.abc import Iterable
from itertools import count

from strop.errors import StropError

# The keywords of C and C++, and the macros in lower case that compilers and the C library define.
_RESERVED = re.compile(
    r"""alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl
    |concept|const|const_cast|consteval|constexpr|constinit|continue|contract_assert|co_await
    |co_return|co_yield|decltype|default|delete|do|double|dynamic_cast|else|enum|explicit|export
    |extern|false|float|for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not
    |not_eq|nullptr|operator|or|or_eq|private|protected|public|register|reinterpret_cast|requires
    |restrict|return|short|signed|sizeof|static|static_assert|static_cast|struct|switch|template
    |this|thread_local|throw|true|try|typedef|typeid|typename|typeof|typeof_unqual|union|unsigned
    |using|virtual|void|volatile|while|xor|xor_eq|wchar_t|(u?int|char)\d+_t
    |complex|imaginary|noreturn|errno|h_errno|math_errhandling|stdin|stdout|stderr|linux|unix|i386
    |st_[acm]time|sa_(handler|sigaction)|si_\w+|h_addr|d_fileno|s6_addr\d*|sched_priority""",
    re.VERBOSE,
)
# A namespace may not have these names, and a header with one would hide the system's.
_TAKEN = re.compile(
    r"std(arg|bool|def|int|io|lib)?|main|(size|ssize|time|ptrdiff)_t|tm|FILE|NULL|EOF"
    r"|alloca|assert|ctype|endian|features|limits|locale|math|pthread|sched|strings?|wchar"
)


def check_prefix(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name):
        raise StropError(
            f"the name {name!r} must be a C identifier: ASCII letters and digits that start with "
            "a letter, with single underscores between them"
        )
    if _RESERVED.fullmatch(name) or _TAKEN.fullmatch(name) or _is_in_c_library(name):
        raise StropError(f"the name {name!r} already means something in C or C++: choose another")


def _is_in_c_library(name: str) -> bool:
    try:
        libraries = [ctypes.CDLL("libc.so.6"), ctypes.CDLL("libm.so.6")]
    except OSError:  # it is not glibc
        libraries = [ctypes.CDLL(None)]
    return any(hasattr(library, name) for library in libraries)


def fields(names: Iterable[str]) -> list[str]:
    """Return distinct identifiers. They are in lower case, as any other might be a macro."""
    names = list(names)
    wanted = [*map(_identifier, names)]
    chosen: dict[int, str] = {}
    # A name that needs no change keeps its meaning, whatever others turn into.
    for n in sorted(range(len(names)), key=lambda n: wanted[n] != names[n]):
        numbered = (f"{wanted[n].rstrip('_')}_{k}" for k in count(2))
        is_taken = wanted[n] in chosen.values()
        free = (x for x in numbered if x not in wanted and x not in chosen.values())
        chosen[n] = next(free) if is_taken else wanted[n]
    return [chosen[n] for n in range(len(names))]


def _identifier(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_").lower() or "tensor"
    plain = f"tensor_{plain}" if plain[0].isdigit() else plain
    return f"{plain}_" if _RESERVED.fullmatch(plain) else plain


def commented(text: str) -> str:
    """Return one line of ASCII that neither starts nor ends a comment, and has no trigraph."""
    return re.sub(r"[^ -~]|(?<=/)\*|(?<=\*)/|(?<=\?)\?", lambda c: f"\\u{ord(c[0]):04x}", text)


def quoted(name: str) -> str:
    """Return the name for a comment, as a JSON string."""
    return commented(json.dumps(name))


def literal(text: str) -> str:
    """Return a C string of the text's UTF-8."""
    encoded = text.encode(errors="replace").decode("latin-1")
    return '"' + re.sub(r'[^ -~]|["\\?]', lambda c: f"\\{ord(c[0]):03o}", encoded) + '"'
