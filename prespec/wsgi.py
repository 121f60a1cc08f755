"""The WSGI application. Serve it with gunicorn or cheroot: waitress and ASGI spool uploads to disk unencrypted."""

import os
from collections.abc import Iterable
from wsgiref.types import InputStream, StartResponse, WSGIEnvironment

from django.core.exceptions import BadRequest
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "prespec.settings")
_django_application = get_wsgi_application()


class _StrictInputStream:
    """A `wsgi.input` wrapper that raises BadRequest if the request body is truncated.

    Django would accept a truncated body and deposit the files received so far. It never reads past Content-Length, so a
    short read means that the connection has closed.
    """

    def __init__(self, stream: InputStream) -> None:
        self._stream, self.readline = stream, stream.readline

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise BadRequest(f"The request body was truncated: a read of {size} bytes returned {len(data)}.")
        return data


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    return _django_application(environ | {"wsgi.input": _StrictInputStream(environ["wsgi.input"])}, start_response)
