"""Runs the benchmarks, each in a fresh process: `python -m benchmarks [NAME]... [--scale S]`."""

import argparse
import os
import platform

from benchmarks.harness import in_fresh_process, print_results

NAMES = (
    "ingest",
    "enc",
    "concordance",
    "forest",
    "spline",
    "cubist",
    "mars",
    "regressors",
    "mileage",
    "predict",
    "panels",
    "commands",
    "shapes",
    "largest",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full size")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    print(f"{platform.platform()}, Python {platform.python_version()}, {os.cpu_count()} cores")
    for name in arguments.names or NAMES:
        print(name, flush=True)
        in_fresh_process(print_results, name, arguments.scale)


if __name__ == "__main__":
    main()
