"""A camera, a PACS and a node between them, all on loopback."""

import queue
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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

HOST = "127.0.0.1"
OBJECTS = 3
AS_SLICES_EVERY = 5


def scans(count: int) -> Iterator[list[pydicom.Dataset]]:
    """Eight phantoms in turn, each time as a new patient."""
    rng, folder = np.random.default_rng(15), workbench.WORK / "node-scan"
    patients = draw_patients([2, 2, 2, 2], rng)
    volumes = [examine(one, NAMED_CAMERAS[1], rng, native=True)[0] for one in patients]
    for number in range(count):
        shutil.rmtree(folder, ignore_errors=True)
        volume = volumes[number % len(volumes)]
        header = {"PatientID": f"P{number}", "StudyInstanceUID": pydicom.uid.generate_uid()}
        if number % AS_SLICES_EVERY == AS_SLICES_EVERY - 1:
            write_slices(folder, volume, NumberOfSlices=volume.voxels.shape[2], **header)
        else:
            write_multiframe(folder / "scan.dcm", volume, **header)
        yield [pydicom.dcmread(path) for path in folder.iterdir()]


def send(port: int, instances: list[pydicom.Dataset]) -> float:
    """Send what the node will take, and remove that from the list. Give the time of the last."""
    camera = AE("CAMERA")
    camera.add_requested_context(instances[0].SOPClassUID, pydicom.uid.ExplicitVRLittleEndian)
    camera.acse_timeout = camera.dimse_timeout = 3
    association = camera.associate(HOST, port, ae_title="SPECTGRADE")
    with suppress(RuntimeError):  # The association has ended.
        while instances and association.send_c_store(instances[0]).get("Status") == 0:
            instances.pop(0)
    arrived = time.perf_counter()
    association.release()
    return arrived


@contextmanager
def pacs() -> Iterator[tuple[str, queue.Queue]]:
    """Give its address, and a queue of each object's time of arrival, patient ID and UID."""
    entity, received = AE("PACS"), queue.Queue()
    entity.supported_contexts = AllStoragePresentationContexts

    def keep(event: evt.Event) -> int:
        received.put((time.perf_counter(), event.dataset.PatientID, event.dataset.SOPInstanceUID))
        return 0

    server = entity.start_server((HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    try:
        yield f"PACS@{HOST}:{server.server_address[1]}", received
    finally:
        entity.shutdown()


@contextmanager
def node(out: Path, address: str, code: Path | None = None) -> Iterator[tuple[psutil.Popen, int]]:
    """Run `serve` from the folder `code`, and give its process and its port."""
    command = [sys.executable, "-m", "spectgrade", "serve", "builtin", "--out", str(out)]
    command += ["--port", "0", "--allow", "CAMERA", "--send", address]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, cwd=code)
    try:
        listening = next(line for line in process.stderr if line.startswith("Listening"))
        threading.Thread(target=process.stderr.read, daemon=True).start()
        yield process, int(listening.split()[2].rpartition(":")[2])
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait()
