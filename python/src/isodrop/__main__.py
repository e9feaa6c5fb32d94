"""python -m isodrop runs the isodrop tool, on the library and GPU modules of this package."""

import os
import sys

if __name__ == "__main__":
    os.execv(os.path.join(os.path.dirname(__file__), "isodrop-tool"), ["isodrop", *sys.argv[1:]])
