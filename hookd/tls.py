"""hookd's own certificate, which is read again when it has been renewed."""

from __future__ import annotations

import logging
import os
import ssl
import time
from contextlib import suppress

from ..plugins.module_utils._common.errors import RecoveryError

_LOOK_EVERY = 1.0


class Certificate:
    def __init__(self, cert: str, key: str | None) -> None:
        self._cert, self._key = cert, key
        self._version = self._current_version()
        self._context = self._load()
        self._looked = time.monotonic()

    def context(self) -> ssl.SSLContext:
        if time.monotonic() - self._looked > _LOOK_EVERY:
            self._looked, version = time.monotonic(), self._current_version()
            if version != self._version:
                self._version = version
                try:
                    self._context = self._load()
                    logging.info("took up the new certificate in %s", self._cert)
                except RecoveryError as error:  # As between the renewal of one file and of the other.
                    logging.warning("%s The earlier certificate stays in use.", error)
        return self._context

    def _current_version(self) -> object:
        with suppress(OSError):
            return [(info.st_ino, info.st_ctime_ns) for info in map(os.stat, (self._cert, self._key or self._cert))]
        return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        try:
            context.load_cert_chain(self._cert, self._key, password="")
        except OSError as error:
            raise RecoveryError(
                f"tls_cert and tls_key cannot be loaded: {error.strerror}. They must be PEM files that belong "
                "together, without a passphrase, and hookd's account must be able to read them."
            ) from error
        return context
