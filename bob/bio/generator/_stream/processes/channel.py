"""Messages between the trainer's process and one worker."""

import socket
import struct
from collections.abc import Callable

_LENGTH = struct.Struct("<Q")
_ONE_SECOND = struct.pack("ll", 1, 0)


class Channel:
    """One end of a socket pair. Both methods raise `EOFError` once the other side has gone."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        end.setblocking(True)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _ONE_SECOND)

    def send(self, message: bytes) -> None:
        try:
            self._socket.sendall(_LENGTH.pack(len(message)) + message, getattr(socket, "MSG_NOSIGNAL", 0))
        except ConnectionError as error:
            raise EOFError from error

    def receive(self, is_alive: Callable[[], bool]) -> bytearray:
        """`is_alive` is asked each second, because a process that the other side has forked may keep its end open."""
        (length,) = _LENGTH.unpack(self._exactly(_LENGTH.size, is_alive))
        return self._exactly(length, is_alive)

    def close(self) -> None:
        self._socket.close()

    def _exactly(self, length: int, is_alive: Callable[[], bool]) -> bytearray:
        message = bytearray(length)
        missing = memoryview(message)
        while missing:
            try:
                received = self._socket.recv_into(missing)
            except BlockingIOError:
                if is_alive():
                    continue
                raise EOFError from None
            except ConnectionError as error:
                raise EOFError from error
            if not received:
                raise EOFError
            missing = missing[received:]
        return message
