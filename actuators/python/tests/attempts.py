"""Evaluates each line of input inside a jail, and answers with its value or the name of its exception."""

import sys


def connect(address):
    import socket

    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as connection:
        connection.settimeout(30)
        connection.connect(address)
        return connection.send(b"hello")


scope = {"connect": connect, **{name: __import__(name) for name in ("os", "socket", "subprocess", "sys", "mmap")}}
for line in sys.stdin:
    try:
        print(repr(eval(line, scope)), flush=True)
    except Exception as error:
        print(type(error).__name__, flush=True)
