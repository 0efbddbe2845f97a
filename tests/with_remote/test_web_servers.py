"""Trouble with a server is never a file's fault, and never goes unseen."""

import email.utils
import json
import os
import subprocess
import sys
import time
import urllib.request

import pytest
from archives import generator_of, png, stream_of, write_tar, write_zip

from bob.bio.generator import (
    BioGenerator,
    BioGeneratorError,
    Cache,
    FolderDatabase,
    ManifestDatabase,
    ServerError,
    TarDatabase,
)

FACES = {f"s{number % 3}/{number} é.png": png(number) for number in range(6)}


def faces_on(web):
    web.files |= {f"faces/{name}": content for name, content in FACES.items()}
    return ManifestDatabase.from_rows([{"path": name, "subject": name[:2]} for name in FACES], f"{web.url}/faces")


def values(database, **options):
    return [data[0] for _, data, _, _ in stream_of(database, **options)]


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_heeded(web, pauses, as_date):
    gen = generator_of(faces_on(web), on_error="skip", threads=1)
    wait = email.utils.formatdate(time.time() + 120, usegmt=True) if as_date else 120
    web.answer = lambda request: None if pauses else (429, {"Retry-After": wait}, b"")
    assert (len(list(gen())), gen.skipped) == (len(FACES), [])
    assert 60 < pauses[0] <= 120


def test_a_server_that_stays_away_is_waited_for_once(web, pauses):
    gen = generator_of(faces_on(web), on_error="skip", threads=1)
    web.answer = lambda request: (503, {}, b"")
    with pytest.raises(ServerError, match=r"keep failing.*503"):
        list(gen())
    assert (round(sum(pauses)), gen.skipped) == (60, [])
    web.answer = lambda request: None
    assert len(list(gen())) == len(FACES)


def test_a_wait_of_hours_is_refused(web, pauses):
    gen = generator_of(faces_on(web))
    web.answer = lambda request: (429, {"Retry-After": 86400}, b"")
    with pytest.raises(ServerError, match="429"):
        list(gen())
    assert not pauses


def test_a_login_page_is_no_bad_file_and_an_empty_file_is_one(web):
    gen = generator_of(faces_on(web), on_error="skip")
    web.files["faces/s1/1 é.png"] = b""
    assert (len(list(gen())), gen.skipped) == (5, ["s1/1 é".encode()])
    web.answer = lambda request: (200, {"Content-Type": "text/html"}, b"\n<html>Please log in</html>")
    with pytest.raises(ServerError, match="sends a web page"):
        list(gen())


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_is_not_called_missing(web, status):
    web.answer = lambda request: (status, {}, b"")
    for make in (
        lambda url: FolderDatabase(f"{url}/faces.zip"),
        FolderDatabase,
        lambda url: TarDatabase(f"{url}/0.tar"),
    ):
        with pytest.raises(ServerError, match=f"refuses access.*{status}"):
            make(web.url)


def test_a_users_own_requests_are_judged_alike(web):
    def load(database, name):
        with urllib.request.urlopen(f"{web.url}/{name}") as answer:
            return len(answer.read())

    web.files["a"] = b"abc"
    gen = BioGenerator(None, ["a", "gone"], load, on_error="skip")
    assert (len(list(gen())), gen.skipped) == (1, [b"gone"])
    web.answer = lambda request: (503, {}, b"")
    with pytest.raises(ServerError, match="503"):
        list(gen())


def test_a_listing_is_whole_or_is_not_made(web, pauses):
    expected = sorted(stream_of(faces_on(web)))
    web.answer = lambda request: (500, {}, b"") if request.file == "faces/s1/" and not pauses else None
    assert sorted(stream_of(FolderDatabase(f"{web.url}/faces"))) == expected
    for status, error in ((500, ServerError), (403, ServerError), (404, ValueError)):
        web.answer = lambda request, status=status: (status, {}, b"") if request.file == "faces/s1/" else None
        with pytest.raises(error, match="faces/s1"):
            FolderDatabase(f"{web.url}/faces")


def test_ranges_count_in_the_files_own_bytes(web, tmp_path):
    web.files["faces.zip"], web.compresses = write_zip(tmp_path / "a.zip", FACES).read_bytes(), True
    assert stream_of(FolderDatabase(f"{web.url}/faces.zip")) == stream_of(FolderDatabase(tmp_path / "a.zip"))


def test_without_ranges_small_files_load_and_an_archive_is_refused_at_once(web, tmp_path):
    web.serves_ranges = False
    assert values(faces_on(web)) == list(range(6))
    web.files["faces.zip"], web.requests = write_zip(tmp_path / "a.zip", FACES).read_bytes(), []
    with pytest.raises(ServerError, match="does not serve ranges"):
        FolderDatabase(f"{web.url}/faces.zip")
    assert [request.command for request in web.requests] == ["HEAD", "GET"]


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_changed_file_of_the_same_size_is_noticed(web, tmp_path, validator):
    def publish(day):
        date = email.utils.formatdate(1.7e9 + day * 86400, usegmt=True)
        web.validators = lambda content: {validator: date if validator == "Last-Modified" else f'"{day}"'}
        web.files["faces.tar"] = write_tar(tmp_path / "a.tar", {"a/1.png": png(day), "b/1.png": png(9)}).read_bytes()
        return FolderDatabase(f"{web.url}/faces.tar")

    old = publish(1)
    assert values(old, cache=tmp_path / "cache") == [1, 9]
    assert values(publish(2), cache=tmp_path / "cache") == [2, 9]
    with pytest.raises(ServerError, match="has changed since it was listed"):
        values(old, on_error="skip")


def test_files_that_tell_no_version_need_one_from_the_user(web, tmp_path):
    web.validators = lambda content: {}
    with pytest.raises(BioGeneratorError, match=r"tells no version.*Cache\(\.\.\., version="):
        values(faces_on(web), cache=tmp_path, on_error="skip")
    assert values(faces_on(web), cache=Cache(tmp_path, "1")) == list(range(6))


ON_THE_HUB = """
import sys
from bob.bio.generator import BioGenerator, FolderDatabase
database = FolderDatabase("hf://datasets/lab/faces/faces.zip")
print(next(BioGenerator(database, database.objects()[:1], cache=sys.argv[1])())[0][0, 0])
"""


def test_the_hub_tells_a_change_and_sends_only_what_is_asked_for(web, tmp_path):
    """Hugging Face's client takes its address from the environment when it is imported."""
    archive = "datasets/lab/faces/resolve/main/faces.zip"

    def answer_of_the_api(request):
        content = web.files[archive]
        rows = [{"type": "file", "path": "faces.zip", "size": len(content), "oid": web.validators(content)["ETag"]}]
        if request.file.startswith("api/"):
            return 200, {}, json.dumps(rows if "/tree/" in request.file else {"id": "lab/faces"}).encode()

    web.answer = answer_of_the_api
    settings = {"HF_ENDPOINT": web.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    for value in (1, 2):
        contents = {"a/1.pgm": b"P5 1 1 255\n%c" % value, "b/1.pgm": bytes(6 << 20)}
        web.files[archive], web.bytes_sent = write_zip(tmp_path / "a.zip", contents, method=0).read_bytes(), 0
        command = [sys.executable, "-c", ON_THE_HUB, tmp_path / "cache"]
        assert int(subprocess.check_output(command, env=os.environ | settings)) == value
        assert web.bytes_sent < 2 << 20
