"""Groups: VW's flags address a namespace by its first byte, and the default one by a space."""

import re

CONSTANT_FIELD = "constant term"  # no namespace has a space in its name
CONSTANT_HASH = 11_650_396
_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")
_SYNTAX = b"\\*="  # these mean something in a setting's value


def group_of(namespace: str) -> int:
    return (namespace or " ").encode(errors="surrogateescape")[0]


def groups_in(letters: str) -> bytes:
    """The groups that a text names, each by its letter or as \\xNN."""
    text = letters.encode(errors="surrogateescape")
    return _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), text)


def spell_groups(groups: bytes) -> str:
    return "".join(chr(g) if 32 < g < 127 and g not in _SYNTAX else f"\\x{g:02x}" for g in groups)
