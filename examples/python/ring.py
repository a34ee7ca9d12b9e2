#!/usr/bin/env python3
"""Each rank greets the next one, which replies, through ctypes:  commparams_run -n 4 python3 ring.py [LIBRARY]

LIBRARY is the path of libcommparams.so.0, if the loader would not find it.
"""
import ctypes
import sys
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from typing import Any

GREETING, REPLY = range(2)
FOREVER = 2**63 - 1


class Message(ctypes.Structure):
    """The first fields of cp_message."""

    _fields_ = [
        ("payload", c_void_p),
        ("size", c_size_t),
        ("header", c_void_p),
        ("header_size", c_size_t),
        ("endpoint", c_void_p),
        ("source", c_int),
    ]

    def text(self) -> str:
        return ctypes.string_at(self.payload, self.size).decode()


Handler = ctypes.CFUNCTYPE(None, POINTER(Message), c_void_p)
Ready = ctypes.CFUNCTYPE(c_bool, c_void_p)


def load(path: str) -> ctypes.CDLL:
    """Declares the calls that are used below. One that returns an error raises OSError, with the cause."""
    library = ctypes.CDLL(path, mode=ctypes.RTLD_LOCAL)
    library.cp_last_error.restype = c_char_p
    library.cp_device_endpoint.restype = c_void_p
    library.cp_device_endpoint.argtypes = [c_void_p, c_int]

    def check(result: int, *_: object) -> int:
        if result < 0:
            raise OSError(library.cp_last_error().decode())
        return result

    calls: dict[str, list[Any]] = {
        "cp_init": [c_void_p, POINTER(c_void_p)],
        "cp_close": [c_void_p],
        "cp_rank": [c_void_p],
        "cp_size": [c_void_p],
        "cp_device_open": [c_void_p, c_void_p, POINTER(c_void_p)],
        "cp_am_register": [c_void_p, c_uint, Handler, c_void_p],
        "cp_am_send": [c_void_p, c_int, c_uint, c_char_p, c_size_t, c_uint],
        "cp_am_reply": [POINTER(Message), c_uint, c_void_p, c_size_t, c_char_p, c_size_t],
        "cp_wait_until": [c_void_p, Ready, c_void_p, c_int64],
    }
    for name, argument_types in calls.items():
        call = getattr(library, name)
        call.argtypes, call.errcheck = argument_types, check
    return library


def main(path: str) -> None:
    cp = load(path)
    job, device = c_void_p(), c_void_p()
    cp.cp_init(None, byref(job))
    cp.cp_device_open(job, None, byref(device))
    endpoint = cp.cp_device_endpoint(device, 0)
    rank = cp.cp_rank(job)
    replies: list[str] = []

    def on_greeting(message: "ctypes._Pointer[Message]", _: object) -> None:
        reply = message.contents.text().upper().encode()
        cp.cp_am_reply(message, REPLY, None, 0, reply, len(reply))

    def on_reply(message: "ctypes._Pointer[Message]", _: object) -> None:
        replies.append(f'"{message.contents.text()}" from rank {message.contents.source}')

    # The library calls these until cp_close returns, so Python must keep them as long.
    handlers = {GREETING: Handler(on_greeting), REPLY: Handler(on_reply)}
    for number, handler in handlers.items():
        cp.cp_am_register(endpoint, number, handler, None)

    greeting = f"hello, says {rank}".encode()
    cp.cp_am_send(endpoint, (rank + 1) % cp.cp_size(job), GREETING, greeting, len(greeting), 0)
    cp.cp_wait_until(device, Ready(lambda _: bool(replies)), None, FOREVER)
    sys.stdout.write(f"rank {rank} got {replies[0]}\n")
    cp.cp_close(job)


if __name__ == "__main__":
    try:
        main(sys.argv[1] if len(sys.argv) > 1 else "libcommparams.so.0")
    except OSError as error:
        sys.exit(f"ring.py: {error}")
