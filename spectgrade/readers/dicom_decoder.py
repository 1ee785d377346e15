"""A program that decodes compressed DICOM pixels, from its standard input to its output.

A corrupt frame can make a decoder abort or loop, so none runs in the caller's process. This file
imports nothing of spectgrade, so that it starts quickly.
"""

import os
import pickle
import sys

OUT_OF_MEMORY = 3


def main() -> None:
    from pydicom.pixels import get_decoder

    # The decoders print their complaints, which must not end up among the pixels.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with output:
        try:
            images = [
                get_decoder(syntax).as_array(content, **layout)[0]
                for syntax, content, layout in pickle.load(sys.stdin.buffer)
            ]
            pickle.dump(images, output)
        except MemoryError:
            sys.exit(OUT_OF_MEMORY)


if __name__ == "__main__":
    main()
