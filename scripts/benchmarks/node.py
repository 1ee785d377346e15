"""How soon the DICOM node answers, and whether its memory grows. NODE_SCANS sets how many."""

import os
import queue
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
import pydicom
import workbench
from pynetdicom import AE, AllStoragePresentationContexts, evt

from spectgrade.simulation.disease import draw_patients
from spectgrade.simulation.examination import examine
from spectgrade.simulation.scanner import NAMED_CAMERAS

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.dicom_files import write_multiframe, write_slices

SCANS = int(os.environ.get("NODE_SCANS", 500))
OBJECTS = 3
HOST = "127.0.0.1"
AS_SLICES_EVERY = 5
# So many at the start and at the end are sent alone, and timed. The others queue, as in a backlog.
TIMED = 25


def scans():
    """Eight phantoms in turn, each time as a new patient."""
    rng, folder = np.random.default_rng(15), workbench.WORK / "node-scan"
    patients = draw_patients([2, 2, 2, 2], rng)
    volumes = [examine(one, NAMED_CAMERAS[1], rng, native=True)[0] for one in patients]
    for number in range(SCANS):
        shutil.rmtree(folder, ignore_errors=True)
        volume = volumes[number % len(volumes)]
        header = {"PatientID": f"P{number}", "StudyInstanceUID": pydicom.uid.generate_uid()}
        if number % AS_SLICES_EVERY == AS_SLICES_EVERY - 1:
            write_slices(folder, volume, **header)
        else:
            write_multiframe(folder / "scan.dcm", volume, **header)
        yield [pydicom.dcmread(path) for path in folder.iterdir()]


def send(port: int, instances: list[pydicom.Dataset]) -> float:
    """When the last one was acknowledged."""
    camera = AE("CAMERA")
    camera.add_requested_context(instances[0].SOPClassUID, pydicom.uid.ExplicitVRLittleEndian)
    association = camera.associate(HOST, port, ae_title="SPECTGRADE")
    for instance in instances:
        if association.send_c_store(instance).Status:
            sys.exit("The node did not store a scan.")
    arrived = time.perf_counter()
    association.release()
    return arrived


def main() -> None:
    out, results, pacs = workbench.WORK / "node", queue.Queue(), AE("PACS")
    shutil.rmtree(out, ignore_errors=True)
    pacs.supported_contexts = AllStoragePresentationContexts
    handlers = [(evt.EVT_C_STORE, lambda _: results.put(time.perf_counter()) or 0)]
    server = pacs.start_server((HOST, 0), block=False, evt_handlers=handlers)
    command = [sys.executable, "-m", "spectgrade", "serve", "builtin", "--out", str(out)]
    command += ["--port", "0", "--allow", "CAMERA"]
    command += ["--send", f"PACS@{HOST}:{server.server_address[1]}"]
    start, node = time.perf_counter(), psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    seconds, megabytes, awaited = defaultdict(list), [], 0
    try:
        listening = next(line for line in node.stderr if line.startswith("Listening"))
        print(f"listening after {time.perf_counter() - start:.1f} s", flush=True)
        threading.Thread(target=node.stderr.read, daemon=True).start()
        port = int(listening.split()[2].rpartition(":")[2])
        for number, instances in enumerate(scans()):
            arrived, awaited = send(port, instances), awaited + OBJECTS
            first, last = number < TIMED, number >= SCANS - TIMED
            backlog = 0 if first or number >= SCANS - TIMED - 1 else 2 * OBJECTS
            while awaited > backlog:
                back, awaited = results.get(timeout=120), awaited - 1
            if first or last:
                kind = "slices" if len(instances) > 1 else "multi-frame"
                seconds[f"{'first' if first else 'last'} {TIMED}, {kind}"].append(back - arrived)
            megabytes.append(node.memory_info().rss / 2**20)
    finally:
        node.terminate()
        node.wait()
        server.shutdown()
    for kind, times in seconds.items():
        print(f"{kind}: back in {np.median(times):.1f} s (median), {max(times):.1f} s at most")
    tenths = ", ".join(f"{np.median(part):.0f}" for part in np.array_split(megabytes, 10))
    print(f"memory in MB, by tenth of {SCANS} scans: {tenths}; at most {max(megabytes):.0f}")


if __name__ == "__main__":
    main()
