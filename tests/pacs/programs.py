"""DCMTK as the camera and the PACS, and dciodvfy as the judge. All of it stays on loopback."""

import os
import shutil
import socket
import socketserver
import sqlite3
import subprocess
import sysconfig
import threading
import time
from contextlib import closing, contextmanager

import pydicom
import pytest
from pynetdicom import AE, AllStoragePresentationContexts, evt

HOST = "127.0.0.1"


def program(name):
    # pynetdicom installs scripts with the names of DCMTK's.
    scripts = sysconfig.get_path("scripts")
    folders = [folder for folder in os.get_exec_path() if folder != scripts]
    if found := shutil.which(name, path=os.pathsep.join([os.defpath, *folders])):
        return found
    missing = f"{name} is not installed (Debian: dcmtk, dicom3tools, openssl)."
    return pytest.fail(missing) if os.environ.get("CI") else pytest.skip(missing)


def run(name, *arguments):
    return subprocess.run(
        [program(name), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"TCP_NODELAY": "1"},
        timeout=60,
    )


def errors_in(path):
    lines = run("dciodvfy", path).stdout.splitlines()
    assert {"SCImage", "ComprehensiveSR", "EncapsulatedPDF"} & set(lines)
    return [line for line in lines if line.startswith(("Error", "Abort"))]


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)


def waiting_in(out):
    """How many exports and objects a node has yet to grade or deliver."""
    exports = "SELECT count(*) FROM exports WHERE waiting"
    objects = "SELECT count(*) FROM deliveries WHERE state = 'waiting'"
    with closing(sqlite3.connect(out / ".spectgrade-grades.sqlite")) as connection:
        return connection.execute(f"SELECT ({exports}) + ({objects})").fetchone()[0]


@contextmanager
def scripted_pacs(handler, event=evt.EVT_C_STORE):
    """A PACS whose answers a test decides. Gives its address."""
    entity = AE("PACS")
    entity.supported_contexts = AllStoragePresentationContexts
    server = entity.start_server((HOST, 0), block=False, evt_handlers=[(event, handler)])
    try:
        yield f"PACS@{HOST}:{server.server_address[1]}"
    finally:
        entity.shutdown()


def call(name, port, *arguments, calling="CAMERA", called="SPECTGRADE"):
    return run(name, "-v", "-aet", calling, "-aec", called, HOST, port, *arguments)


def store(port, *arguments):
    sent = call("storescu", port, "--required", *arguments)
    assert sent.returncode == 0, sent.stdout


class Pacs:
    """storescp, which keeps every object that it gets, so that one sent twice shows."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.port, self._server = folder, free_port(), None
        self.address = f"PACS@{HOST}:{self.port}"

    def start(self):
        command = [program("storescp"), "--inetd", "--unique-filenames", "-od", self.folder]
        environment = os.environ | {"TCP_NODELAY": "1", "TMPDIR": str(self.folder.parent)}

        def hand_over(connection, *_):
            subprocess.run(command, stdin=connection, env=environment, timeout=60)

        # On its own, storescp would listen on every interface.
        self._server = _Inetd((HOST, self.port), hand_over)
        threading.Thread(target=self._server.serve_forever, args=(0.05,)).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None

    def objects(self):
        return [pydicom.dcmread(path) for path in self.folder.iterdir()]

    def versions(self, modality="SR"):
        """Its objects of one kind, oldest first."""
        own = (one for one in self.objects() if one.Modality == modality)
        return sorted(own, key=lambda one: (one.ContentDate, one.ContentTime))

    def modalities(self):
        return sorted(one.Modality for one in self.objects())


class _Inetd(socketserver.TCPServer):
    allow_reuse_address = True


def items_of(report):
    """A structured report's values by tracking identifier and code."""
    groups = {}
    for group in report.ContentSequence[-1].ContentSequence:
        items = groups[group.ContentSequence[0].TextValue] = {}
        for item in group.ContentSequence:
            code = item.ConceptNameCodeSequence[0].CodeValue
            if item.ValueType == "NUM":
                items[code] = float(item.MeasuredValueSequence[0].NumericValue)
            elif item.ValueType == "TEXT":
                items[code] = item.TextValue
            elif item.ValueType == "CODE":
                site = [item, *item.get("ContentSequence", ())]
                items["site"] = [one.ConceptCodeSequence[0].CodeMeaning for one in site]
    return groups
