"""The short way to S3: its signatures against botocore's, and its connections against servers that misbehave."""

import asyncio
import contextlib
import datetime
import random
import re

import botocore.auth
import botocore.config
import botocore.session
import pytest

from bob.bio.generator._storage import connections
from bob.bio.generator._storage.connections import Connections
from bob.bio.generator._storage.request_queue import RequestQueue
from bob.bio.generator._storage.s3 import Signer

CONTENT = bytes(range(256)) * 4


def presigner(monkeypatch, endpoint, token=None, **config):
    """Signing sends no request."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda *_: datetime.datetime(2025, 3, 4, 5, 6, 7))
    config = botocore.config.Config(**{"signature_version": "s3v4"} | config)
    client = botocore.session.Session().create_client(
        "s3", "eu-west-1", None, True, None, endpoint, "made", "up/+", token, config
    )
    return lambda method, key: client.generate_presigned_url(f"{method.lower()}_object", {"Bucket": "data", "Key": key})


@pytest.mark.parametrize(
    ("endpoint", "options"),
    [
        ("http://127.0.0.1:9", {}),
        ("https://127.0.0.1:443/below/", {"token": "a/b+c=="}),
        ("http://[::1]:9", {}),
        ("https://localhost", {"s3": {"addressing_style": "virtual"}}),
        ("http://127.0.0.1:9", {"signature_version": botocore.UNSIGNED}),
    ],
)
def test_any_key_gets_the_url_that_botocore_gives_it(monkeypatch, endpoint, options):
    presign, rng = presigner(monkeypatch, endpoint, **options), random.Random(0)
    signer = Signer(presign("GET", Signer.EXAMPLE_KEY), "up/+")
    assert signer.agrees_with_client
    for method in ["GET", "HEAD"] * 50:
        key = "".join(rng.choices("aZ0/./ ~+%?#&=*'\\\r\né顔😀", k=rng.randint(1, 12)))
        assert signer.origin + signer.target(method, key) == presign(method, key)


@pytest.mark.parametrize(("secret", "version"), [("renewed meanwhile", "s3v4"), ("up/+", "s3")])
def test_a_signer_knows_when_it_would_sign_otherwise(monkeypatch, secret, version):
    presign = presigner(monkeypatch, "http://127.0.0.1:9", signature_version=version)
    assert not Signer(presign("GET", Signer.EXAMPLE_KEY), secret).agrees_with_client


def plain_answer(request):
    if request.startswith(b"HEAD"):
        return b'HTTP/1.1 200 OK\r\ncontent-length: %d\r\netag: "1"\r\n\r\n' % len(CONTENT)
    first, last = map(int, re.search(rb"bytes=(\d+)-(\d+)", request).groups())
    body = CONTENT[first : last + 1]
    head = b'HTTP/1.1 206 Partial\r\nContent-Range: bytes %d-%d/%d\r\nETag: "1"\r\nContent-Length: %d\r\n\r\n'
    return head % (first, first + len(body) - 1, len(CONTENT), len(body)) + body


@contextlib.asynccontextmanager
async def serving(changed=lambda answer: answer, piece=1 << 20):
    """Gives its origin, and the connections that it has had. It changes its answers to the target /changed."""
    writers = []

    async def serve(reader, writer):
        writers.append(writer)
        with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(writer):
            while request := await reader.readuntil(b"\r\n\r\n"):
                answer = changed(plain_answer(request)) if b"/changed" in request else plain_answer(request)
                for at in range(0, len(answer), piece):
                    writer.write(answer[at : at + piece])
                    await asyncio.sleep(0)

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", writers
    server.close()
    for writer in writers:
        writer.close()
    await asyncio.sleep(0.05)


@pytest.mark.parametrize("piece", [3, 1 << 20])
def test_each_request_gets_its_own_bytes_over_few_connections(piece):
    rng = random.Random(piece)
    ranges = [range(start := rng.randrange(1024), start + rng.randint(1, 200)) for _ in range(40)]

    async def run():
        async with serving(piece=piece) as (origin, writers):
            pool, queue = Connections(4), RequestQueue(asyncio.get_running_loop(), 4)
            futures = [queue.submit(pool.ask, origin, "/a", wanted) for wanted in [None, *ranges]]
            head, *answers = await asyncio.gather(*map(asyncio.wrap_future, futures))
            assert head == (b"", {"ETag": '"1"', "Content-Length": "1024"})
            assert [content for content, _ in answers] == [CONTENT[wanted.start : wanted.stop] for wanted in ranges]
            assert len(writers) == 4

    asyncio.run(run())


OTHER_ANSWERS = {
    "status": lambda answer: answer.replace(b"206", b"200"),
    "another start": lambda answer: answer.replace(b"10-19", b"20-29"),
    "an earlier end": lambda answer: answer.replace(b"10-19", b"10-18").replace(b"h: 10", b"h: 9")[:-1],
    "another length": lambda answer: answer.replace(b"h: 10", b"h: 9")[:-1],
    "no range": lambda answer: answer.replace(b"Content-Range", b"X-Content-Range"),
    "chunks": lambda answer: answer.replace(b"ETag", b"Transfer-Encoding: chunked\r\nETag"),
    "too much": lambda answer: answer * 2,
    "a stall": lambda answer: answer[:-1],
    "an endless head": lambda answer: bytes(1 << 17),
}


@pytest.mark.parametrize("kind", OTHER_ANSWERS)
def test_any_other_answer_is_an_error_and_spoils_no_later_one(kind, monkeypatch):
    async def run():
        async with serving(OTHER_ANSWERS[kind]) as (origin, _):
            pool = Connections(1)
            with monkeypatch.context() as patch, pytest.raises(OSError):
                patch.setattr(connections, "_SILENT_SECONDS", 0.2 if kind == "a stall" else 1000)
                await pool.ask(origin, "/changed", range(10, 20))
            assert (await pool.ask(origin, "/a", range(30, 40)))[0] == CONTENT[30:40]

    asyncio.run(run())


def test_connections_that_the_server_has_closed_are_not_used_and_other_hosts_make_room():
    async def run():
        async with serving() as (first, writers), serving() as (second, _):
            pool = Connections(1)
            await pool.ask(first, "/a", None)
            writers[0].close()
            await asyncio.sleep(0.05)
            for origin in (first, second, first):
                assert (await pool.ask(origin, "/a", range(3)))[0] == CONTENT[:3]
            assert len(writers) == 3

    asyncio.run(run())
