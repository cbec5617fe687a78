"""Runs the scripts that `fork_client` hands over, in forks of a process that has already imported torch."""

import contextlib
import json
import multiprocessing
import os
import runpy
import socket
import socketserver
import sys
import tempfile
from pathlib import Path

from fork_client import STANDARD_STREAMS
from forked import CONTEXT


def run_script(request, descriptors):
    for source, target in zip(descriptors, STANDARD_STREAMS, strict=True):
        os.dup2(source, target)
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["environ"])
    sys.argv, sys.path[:] = request["argv"], request["path"]
    runpy.run_path(sys.argv[0], run_name="__main__")


class ScriptHandler(socketserver.StreamRequestHandler):
    def handle(self):
        descriptors = socket.recv_fds(self.request, 1, len(STANDARD_STREAMS))[1]
        request = json.loads(self.rfile.readline())
        process = multiprocessing.get_context("fork").Process(target=run_script, args=(request, descriptors))
        process.start()
        process.join()
        self.wfile.write(str(process.exitcode).encode())


def serve_scripts(socket_path, ready):
    with socketserver.ForkingUnixStreamServer(socket_path, ScriptHandler) as server:
        ready.set()
        server.serve_forever()


@contextlib.contextmanager
def run_fork_server():
    """Yields the socket's path, or an empty string on a system that cannot fork."""
    if not hasattr(os, "fork"):
        yield ""
        return
    with tempfile.TemporaryDirectory() as directory:  # pytest's directories may exceed a socket path's 108 bytes
        socket_path, ready = str(Path(directory, "socket")), CONTEXT.Event()
        server = CONTEXT.Process(target=serve_scripts, args=(socket_path, ready))
        server.start()
        try:
            assert ready.wait(timeout=90)
            yield socket_path
        finally:
            server.kill()
            server.join()
