#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""usage: serve_model.py REGION

A worker that serves whichever version of a model is published under that name. The model is a
file of 32-bit floats, and the answer to each line of input, a number, is the weight at that index.
Start any number of workers, before or after the first load:

    rdmactl region load weights v1.bin --labels version=1
    rdmactl region load weights v2.bin --labels version=2 --replace

They share one copy of the bytes. None ever answers from a version that is half loaded."""

import sys

import rdmad


def has_moved(rd: rdmad.Client, name: str, model: rdmad.Region) -> bool:
    return bool(rd.region.get(name).id != model.id)


def serve(rd: rdmad.Client, name: str) -> None:
    request = sys.stdin.readline()
    while request:
        # The old version goes when its last worker has left this block.
        with rd.attach(name, published=True, memory_only=True) as model:
            model.populate()
            # Or numpy.frombuffer(model.memory, "float32"), and likewise torch.frombuffer().
            with model.memory.cast("f") as weights:
                while request and not has_moved(rd, name, model):
                    print(f"version {model.labels.get('version')}: {weights[int(request)]}",
                          flush=True)
                    request = sys.stdin.readline()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        with rdmad.connect() as rd:
            serve(rd, sys.argv[1])
    except (rdmad.Error, ValueError, IndexError, TypeError) as error:
        sys.exit(f"serve_model.py: {error}")


if __name__ == "__main__":
    main()
