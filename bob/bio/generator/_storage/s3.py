"""Reads from S3, whose own client spends many times as long on a request as a small JPEG takes to decode.

So plain HTTP fetches a signed URL. Whatever goes wrong there is asked again of the client, which knows about
regions, proxies and who pays, and whose errors tell the cause.
"""

import asyncio
import collections
import contextlib
import hashlib
import hmac
import time
import urllib.parse
from typing import Any

from .._base.errors import answer_behind
from .request_queue import Answer

_SIGNATURE_SECONDS = 600
# The client renews credentials ten minutes before they expire, at the latest. A signer takes them up this soon.
_SIGNER_SECONDS = 60
# After so many, a bucket is left to the client. A single one may be a passing fault, or an empty object.
_MOST_REFUSALS = 4
_RANGE_PAST_THE_END = 416

#: A bucket and an HTTP method.
_Route = tuple[str, str]


class S3Requests:
    """For use on the event loop of an s3fs file system."""

    def __init__(self, file_system: Any, most_requests: int) -> None:
        from .web import SignedUrls

        self._file_system, self._signed_urls = file_system, SignedUrls(most_requests)
        self._signers: dict[str, Signer] = {}  # by bucket
        self._making_signer = asyncio.Lock()
        # Where signed URLs have worked, and how often only the client's request has.
        self._proven: set[_Route] = set()
        self._refusals: collections.Counter[_Route] = collections.Counter()

    async def fetch(self, path: str, start: int, stop: int) -> Answer:
        """The bytes, which are fewer where the object ends early, and its ETag."""
        answer, route = await self._by_signed_url(path, range(start, stop))
        if answer is None:
            answer = await self._fetch_by_client(path, start, stop)
            self._note_refusal(route)
        return answer

    async def info(self, path: str) -> dict[str, Any]:
        """The type, the size and the version, as the file system tells them."""
        answer, route = await self._by_signed_url(path, None)
        if answer is not None and all((headers := answer[1]).values()):
            return {"type": "file", "size": int(headers["Content-Length"]), "ETag": headers["ETag"]}
        self._file_system.invalidate_cache(path)
        info = await self._file_system._info(path)
        self._note_refusal(route)
        return info

    async def _by_signed_url(self, path: str, wanted: range | None) -> tuple[Answer | None, _Route]:
        bucket, key, version = self._file_system.split_path(path)
        method = "HEAD" if wanted is None else "GET"
        route = bucket, method
        if route in self._proven or self._refusals[route] < _MOST_REFUSALS:
            signer = await self._signer(bucket)
            if signer.agrees_with_client and not version:
                url = signer.origin + signer.target(method, key)
            else:
                url = await self._file_system._url(path, _SIGNATURE_SECONDS, f"{method.lower()}_object")
            if (answer := await self._signed_urls.ask(url, wanted)) is not None:
                self._proven.add(route)
                return answer, route
        return None, route

    def _note_refusal(self, route: _Route) -> None:
        self._refusals[route] += 1
        self._signers.pop(route[0], None)  # The client may have renewed its credentials.

    async def _signer(self, bucket: str) -> "Signer":
        async with self._making_signer:
            signer = self._signers.get(bucket)
            # The monotonic clock stands still while a laptop sleeps, and signatures expire meanwhile.
            if signer is None or abs(time.time() - signer.made) > _SIGNER_SECONDS:
                example = await self._file_system._url(f"{bucket}/{Signer.EXAMPLE_KEY}", _SIGNATURE_SECONDS)
                credentials = (await self._file_system.get_s3(bucket))._request_signer._credentials
                secret = (await credentials.get_frozen_credentials()).secret_key if credentials else ""
                signer = self._signers[bucket] = Signer(example, secret)
            return signer

    async def _fetch_by_client(self, path: str, start: int, stop: int) -> Answer:
        """s3fs's own method for this drops the ETag."""
        bucket, key, version = self._file_system.split_path(path)
        request = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{stop - 1}", **self._file_system.req_kw}
        if version:
            request["VersionId"] = version
        try:
            answer = await self._file_system._call_s3("get_object", **request)
        except OSError as error:
            if answer_behind(error)[0] == _RANGE_PAST_THE_END:
                return b"", {}
            raise
        with contextlib.closing(answer["Body"]) as body:
            return await body.read(), {"ETag": answer.get("ETag", "")}


class Signer:
    """Makes a URL for any key of a bucket, like the `example` that the client has signed, in far less time.

    All but the key is taken from the example, so every setting of the client holds. The method is AWS's Signature
    Version 4. Where the client uses another, the example comes out differently, and `agrees_with_client` is false.
    """

    EXAMPLE_KEY = "a key/é+%.jpg"

    def __init__(self, example: str, secret: str) -> None:
        url = urllib.parse.urlsplit(example)
        self.origin, self.made = f"{url.scheme}://{url.netloc}", time.time()
        self._folder = url.path.removesuffix(urllib.parse.quote(self.EXAMPLE_KEY))
        self._query = url.query.partition("&X-Amz-Signature=")[0]

        fields = dict(urllib.parse.parse_qsl(self._query))
        scope = fields.get("X-Amz-Credential", "").split("/")[-4:]  # date, region, service, "aws4_request"
        self._key = f"AWS4{secret}".encode()
        for part in scope:
            self._key = hmac.digest(self._key, part.encode(), "sha256")
        sorted_query = "&".join(sorted(self._query.split("&")))
        host = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
        self._after_path = f"\n{sorted_query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD"
        self._before_digest = f"AWS4-HMAC-SHA256\n{fields.get('X-Amz-Date')}\n{'/'.join(scope)}\n"
        self.agrees_with_client = self.origin + self.target("GET", self.EXAMPLE_KEY) == example

    def target(self, method: str, key: str) -> str:
        """The URL after its origin. Anonymous access needs no signature."""
        path = self._folder + urllib.parse.quote(key)
        if not self._query:
            return path
        digest = hashlib.sha256(f"{method}\n{path}{self._after_path}".encode()).hexdigest()
        signature = hmac.new(self._key, (self._before_digest + digest).encode(), "sha256").hexdigest()
        return f"{path}?{self._query}&X-Amz-Signature={signature}"
