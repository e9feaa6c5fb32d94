"""keeps_modes.py LIBRARY...: fails if loading one of them changes the process's float modes."""

import ctypes
import sys


def modes() -> bytes:
    buffer = ctypes.create_string_buffer(64)
    ctypes.CDLL("libm.so.6").fegetmode(buffer)
    return buffer.raw


if len(sys.argv) < 2:
    sys.exit(__doc__)
for library in sys.argv[1:]:
    before = modes()
    ctypes.CDLL(library)
    if modes() != before:
        sys.exit(f"loading {library} changed the float modes")
