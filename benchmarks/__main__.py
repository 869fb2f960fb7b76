"""python -m benchmarks DATA [NAME ...], where DATA is the folder of the official HaSpeeDe 2 files."""

import argparse
from importlib import import_module

NAMES = (
    "inference",
    "modes",
    "training",
    "commands",
    "service",
    "stack",
    "files",
    "explanations",
    "adaptation",
    "coverage",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (default: all)")
    options = parser.parse_args()
    for name in options.names or NAMES:
        import_module(f"benchmarks.{name}").run(options.data)
