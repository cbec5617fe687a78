"""Hands a script over to `fork_server`, for a test in which the product starts the process."""

import json
import os
import socket
import sys

SOCKET_VARIABLE = "TEST_FORK_SERVER_SOCKET"
DRY_RUNS_ONLY_VARIABLE = "TEST_FORK_DRY_RUNS_ONLY"
STANDARD_STREAMS = [0, 1, 2]


def delegate_to_server():
    """Exits with the script's status, or returns if this process is to run the script. Signals are not forwarded."""
    socket_path = os.environ.pop(SOCKET_VARIABLE, None)
    if not socket_path or (DRY_RUNS_ONLY_VARIABLE in os.environ and "TROT_DRY_RUN" not in os.environ):
        return
    request = {"argv": sys.argv, "path": sys.path, "directory": os.getcwd(), "environ": dict(os.environ)}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(socket_path)
        socket.send_fds(connection, [b"\0"], STANDARD_STREAMS)
        connection.sendall(json.dumps(request).encode() + b"\n")
        sys.exit(int(connection.makefile().read()))
