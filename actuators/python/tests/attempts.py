"""Evaluates each line of input inside a jail, and answers with its value or the name of its exception."""

import sys


def connect(address):
    import socket

    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as connection:
        connection.settimeout(30)
        connection.connect(address)
        return connection.send(b"hello")


def crowd():
    """Starts processes and threads by turns, from several threads at once, and counts all that there are in the end."""
    import os
    import threading

    started, never, together = [], threading.Event(), threading.Barrier(4)

    def fill():
        together.wait()
        try:
            while True:
                started.append(os.posix_spawn("/bin/sleep", ["sleep", "600"], {}))
                threading.Thread(target=never.wait, daemon=True).start()
        except (BlockingIOError, RuntimeError):
            together.wait()

    def fill_and_stay():
        fill()
        never.wait()

    for _ in range(3):
        threading.Thread(target=fill_and_stay, daemon=True).start()
    fill()
    return len(started) + threading.active_count()


modules = ("os", "socket", "subprocess", "sys", "mmap", "shutil")
scope = {"connect": connect, "crowd": crowd, **{name: __import__(name) for name in modules}}
for line in sys.stdin:
    try:
        print(repr(eval(line, scope)), flush=True)
    except Exception as error:
        print(type(error).__name__, flush=True)
