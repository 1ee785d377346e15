"""Kill the node at random while it receives, grades and delivers, and count what is lost."""

import logging
import shutil
import threading
import time
from collections import Counter

import loopback
import numpy as np
import workbench

from tests.pacs.programs import errors_in, wait_until, waiting_in

SCANS, KILLS = 200, 50
LONGEST_LIFE_SECONDS = 3


def main() -> None:
    logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)
    shutil.rmtree(out := workbench.WORK / "killed-node", ignore_errors=True)
    rng, unsent = np.random.default_rng(0), list(loopback.scans(SCANS))
    with loopback.pacs() as (address, received):
        for kill in range(1, KILLS + 1):
            with loopback.node(out, address) as (node, port):
                killer = threading.Timer(rng.uniform(0, LONGEST_LIFE_SECONDS), node.kill)
                killer.start()
                for instances in filter(None, unsent[: kill * SCANS // KILLS]):
                    if killer.is_alive():
                        loopback.send(port, instances)
                killer.join()
        with loopback.node(out, address) as (_, port):
            for instances in filter(None, unsent):
                loopback.send(port, instances)
            wait_until(lambda: time.sleep(1) or not waiting_in(out), seconds=1800)
    copies = Counter((patient, uid) for _, patient, uid in received.queue)
    objects = Counter(patient for patient, _ in copies)
    rows = workbench.rows(out / "grades.csv")
    print(f"not acknowledged: {sum(map(bool, unsent))} of {SCANS} scans, after {KILLS} kills")
    print("patients by their number of distinct objects:", dict(Counter(objects.values())))
    print("objects sent again under the same UID:", copies.total() - len(copies))
    print("rows:", dict(Counter(row["status"] for row in rows)))
    print("errors of dciodvfy:", sum(len(errors_in(path)) for path in out.glob("dicom/*.dcm")))


if __name__ == "__main__":
    main()
