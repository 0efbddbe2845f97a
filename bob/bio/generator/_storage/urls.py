"""URLs, and the secrets in them. This is the one place that takes a password or a token off a URL."""

import hashlib
import os
import re
import urllib.parse
from typing import Any, Self

# On the web, a user's name alone may be a token. Elsewhere it is a part of the address, as an Azure container is.
_WEB_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*):[^/\s]*@")
_WEB_SCHEME = re.compile(r"(?:^|::)https?://", re.IGNORECASE)
# The parameters of bearer tokens, and of URLs that are signed for S3, Google Cloud, CloudFront or Azure.
_CREDENTIAL = re.compile(
    r".*(token|signature|secret|password|credential|auth|expires|policy|key-?(pair-)?id|api[_-]?key|accessid).*"
    r"|x-(amz|goog)-.*|sig|s[eprtv]|sip|spr|sk[a-z]{1,3}",
    re.IGNORECASE,
)


def is_url(root: Any) -> bool:
    return isinstance(root, str) and re.match(r"[A-Za-z][\w+.:-]+://", root) is not None


class Url(str):
    """A URL whose text has neither a password nor a query, so that it can be shown and stored anywhere.

    Those are attributes, which only a `Server` reads. They are pickled for workers, and are never written to disk.
    """

    #: The text up to the path as it was given, such as ``https://user:password@host``.
    origin: str
    query: str

    @classmethod
    def of(cls, given: str) -> Self:
        if isinstance(given, cls):
            return given
        is_web = _WEB_SCHEME.search(given) is not None
        address, _, query = given.partition("?") if is_web else (given, "", "")
        if is_web and re.search(r"://[^/@\[]*:(?![0-9]*(/|$))[^/@]*(/|$)", address):
            raise ValueError("A URL has no valid port. Write a /, ? or # in its password as %2F, %3F or %23.")
        # GitHub's URLs look as if they had a password: github://owner:repository@branch.
        public = address if given.startswith("github:") else _without_login(address, is_web)
        url = cls(public)
        url.origin, url.query = _split_origin(address)[0], query
        return url

    def moved_to(self, text: str) -> Self:
        """Another place on the same server, with the same secrets."""
        url = type(self)(text)
        vars(url).update(vars(self))
        return url

    def with_login(self) -> str:
        return self.origin + _split_origin(self)[1]

    def variant(self) -> str:
        """A digest of the parameters that may choose the file, as in ``download?id=7``. A new token keeps it."""
        pairs = urllib.parse.parse_qsl(self.query, keep_blank_values=True)
        choosing = sorted(pair for pair in pairs if not _CREDENTIAL.fullmatch(pair[0]))
        return hashlib.blake2b(repr(choosing).encode(), digest_size=8).hexdigest() if choosing else ""


def place_of(root: Any) -> str:
    """What the user gave as a root or a shard: a `Url`, or else a path as text."""
    text = os.fsdecode(root)
    return Url.of(text) if is_url(text) else text


def moved_to(place: str, text: str) -> str:
    """`text` was made from `place`, and keeps its secrets if that is a `Url`."""
    return place.moved_to(text) if isinstance(place, Url) else text


def without_secrets(message: str) -> str:
    """For another library's error, which may quote the URL that it has requested."""
    return re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*", r"\1", _without_login(message, is_web=True))


def _without_login(text: str, is_web: bool) -> str:
    return _WEB_LOGIN.sub("", text) if is_web else _PASSWORD.sub(r"\1@", text)


def _split_origin(address: str) -> tuple[str, str]:
    """In a chain such as ``simplecache::https://host/path``, the server is the last link's."""
    origin = re.match(r"(?:.*::)?[\w+.-]+://[^/]*", address)
    end = origin.end() if origin else 0
    return address[:end], address[end:]
