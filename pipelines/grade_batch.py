"""Grade a folder, and list what needs a person: python grade_batch.py MODEL SCANS OUT"""

import sys

import spectgrade


def main(model: str, scans: str, out: str) -> None:
    results = spectgrade.grade(model, scans, out)
    print(f"{len(results)} scans. The model was trained on: {results[0].trained_on}.")
    for result in results:
        if result.status != "graded":
            print(f"{result.status}: {result.scan}: {result.reason}")


if __name__ == "__main__":
    main(*sys.argv[1:])
