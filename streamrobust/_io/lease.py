"""A lock in object storage. It is taken by a conditional write, and lapses if its holder dies."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

LAPSE_SECONDS = 20.0  # without a renewal, after which the holder counts as dead: many times a slow request
RENEWAL_SECONDS = 1.0  # between renewals; some stores allow one write a second to a key
POLL_SECONDS = 0.2  # between a waiting writer's reads of the lock


class Lease:
    """The lock is an object that holds a random token. Each renewal writes another token."""

    def __init__(self, filesystem: Any, path: str) -> None:
        self._filesystem = filesystem
        self._path = path
        self._token = _new_token()
        self._renewed = 0.0

    def acquire(self) -> None:
        """Wait until the lock is free or has lapsed. No two machines' clocks are compared."""
        seen = None
        seen_since = time.monotonic()
        while True:
            token = self._read()
            if token == self._token:
                return
            if token is None:
                with suppress(FileExistsError):
                    self._write(mode="create")
            elif token != seen:
                seen = token
                seen_since = time.monotonic()
            elif time.monotonic() - seen_since > LAPSE_SECONDS:
                self._replace(token)
            else:
                time.sleep(POLL_SECONDS)

    def renew(self) -> None:
        """The holder calls this between its writes. It fails if another writer has taken the lock over."""
        if time.monotonic() - self._renewed > RENEWAL_SECONDS and not self._replace(self._token):
            raise TimeoutError("the lock has lapsed")

    def release(self) -> None:
        if self._read() == self._token:
            self._filesystem.rm_file(self._path)

    def _read(self) -> bytes | None:
        try:
            return self._filesystem.cat_file(self._path)
        except FileNotFoundError:
            return None

    def _write(self, **condition: str) -> None:
        self._token = _new_token()
        self._renewed = time.monotonic()
        self._filesystem.pipe_file(self._path, self._token, **condition)

    def _replace(self, token: bytes) -> bool:
        """Write a new token, provided that the lock still holds this one."""
        try:
            details = self._filesystem.info(self._path)
        except FileNotFoundError:
            return False
        if self._read() != token:
            return False
        condition = {"IfMatch": details["ETag"]} if "ETag" in details else {}
        try:
            self._write(**condition)
        except OSError:  # a failed condition has no error of its own
            if self._read() == token:
                raise
        return self._read() == self._token


def _new_token() -> bytes:
    return uuid4().hex.encode()


@contextmanager
def leased(filesystem: Any, path: str) -> Iterator[Lease]:
    lease = Lease(filesystem, path)
    try:
        lease.acquire()
        yield lease
    finally:
        lease.release()
