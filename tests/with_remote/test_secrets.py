"""A URL's password or token goes to its server, and nowhere else."""

import base64
import logging
import traceback

import pytest
from archives import contents_of, generator_of, png, record, write_recordio, write_tar, write_zip

from bob.bio.generator import (
    FolderDatabase,
    LoadError,
    ManifestDatabase,
    RecordIODatabase,
    ServerError,
    TarDatabase,
)
from bob.bio.generator._storage.urls import Url

SECRET = "s3cr3tw0rd"
FACES = {f"s{number % 2}/{number}.png": png(number) for number in range(4)}
DATABASES = {
    "faces": FolderDatabase,
    "faces/": lambda url: ManifestDatabase.from_rows([{"path": name, "subject": 1} for name in FACES], url),
    "faces.zip": FolderDatabase,
    "wrapped.zip/train": FolderDatabase,
    "train.rec": RecordIODatabase,
    "shards/{0..1}.tar": TarDatabase,
    "shards/*.tar": TarDatabase,
}
URLS = {"token": "http://{host}/{path}?v=1&access_token={secret}", "password": "http://ann:{secret}@{host}/{path}"}


@pytest.fixture
def guarded(web, tmp_path):
    """It lets in those who show `guarded.secret`, in either way."""
    (folder := tmp_path / "served").mkdir()
    write_zip(folder / "faces.zip", FACES)
    write_zip(folder / "wrapped.zip", {f"train/{name}": content for name, content in FACES.items()})
    write_recordio(folder / "train.rec", {number: record(number % 2, png(number)) for number in range(4)})
    shard = write_tar(tmp_path / "0.tar", {"0.png": png(0), "0.cls": b"0", "1.png": png(1), "1.cls": b"1"}).read_bytes()
    web.files = contents_of(folder) | {"shards/0.tar": shard, "shards/1.tar": shard}
    web.files |= {f"faces/{name}": content for name, content in FACES.items()}

    def refusal(request):
        login = "Basic " + base64.b64encode(f"ann:{web.secret}".encode()).decode()
        is_known = request.query == f"v=1&access_token={web.secret}" or request.headers["Authorization"] == login
        return None if is_known else (403, {}, b"")

    web.secret, web.answer = SECRET, refusal
    return web


@pytest.mark.parametrize("path", DATABASES)
@pytest.mark.parametrize("kind", URLS)
def test_a_secret_is_kept_nowhere_and_may_be_renewed(guarded, tmp_path, index_folder, caplog, kind, path):
    def generator(**options):
        database = DATABASES[path](URLS[kind].format(host=guarded.host, path=path, secret=guarded.secret))
        return generator_of(database, shuffle=True, **options)

    caplog.set_level(logging.DEBUG)
    uncached, gen = generator(), generator(cache=tmp_path / "cache")
    keys = [key for *_, key in gen()]
    gen.set_epoch(0)
    next(gen())
    state, stored = gen.state_dict(), contents_of(tmp_path / "cache")

    guarded.secret = "renewed"
    with pytest.raises(ServerError, match=guarded.host) as refusal:
        list(uncached())
    resumed = generator(cache=tmp_path / "cache")
    resumed.load_state_dict(state)
    assert [key for *_, key in resumed()] == keys[1:] and len(keys) == 4
    assert contents_of(tmp_path / "cache") == stored

    error = traceback.format_exception(refusal.value)
    places = [keys, state, stored, contents_of(index_folder), gen.database, list(gen.biofiles), caplog.text, error]
    assert SECRET not in repr(places)


@pytest.mark.parametrize("kind", URLS)
def test_worker_processes_have_the_secret_and_do_not_show_it(guarded, kind):
    gen = generator_of(
        DATABASES["faces/"](URLS[kind].format(host=guarded.host, path="faces", secret=SECRET)), processes=1
    )
    assert len(list(gen())) == 4
    guarded.files["faces/s1/3.png"] = b"damaged"
    with pytest.raises(LoadError, match=f"{guarded.url}/faces/s1/3.png") as error:
        list(gen())
    assert SECRET not in "".join(traceback.format_exception(error.value))


def test_files_that_only_their_queries_tell_apart(web, tmp_path):
    shards = [write_tar(tmp_path / "0.tar", {"0.png": png(value), "0.cls": b"0"}).read_bytes() for value in range(2)]
    web.answer = lambda request: (200, {"ETag": '"same"'}, shards[int(request.query[3])])
    database = TarDatabase([f"{web.url}/download?id={number}&sig={SECRET}" for number in range(2)])
    records = generator_of(database, cache=tmp_path / "cache")()
    assert [(data[0, 0], key) for data, _, key in records] == [(0, b"0/0"), (1, b"1/0")]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://token@host:8/a?sig=x", "https://host:8/a"),
        ("https://ann:p@s#s@host/a@b", "https://host/a@b"),
        ("simplecache::https://ann:pass@host/a?sig=x", "simplecache::https://host/a"),
        ("sftp://ann:pass@host/a?b", "sftp://ann@host/a?b"),
        ("http://[::1]:8/a", "http://[::1]:8/a"),
        ("abfs://container@account/a", "abfs://container@account/a"),
    ],
)
def test_only_the_secrets_are_taken_off(given, shown):
    url = Url.of(given)
    assert url == shown
    assert "?".join(filter(None, [url.with_login(), url.query])) == given


def test_a_url_in_the_wrong_place_is_refused_without_its_secret():
    url = f"https://ann:{SECRET}@localhost/a"
    for make in (
        lambda: ManifestDatabase(url),
        lambda: FolderDatabase(".", annotations=url),
        lambda: TarDatabase([url, url]),
        lambda: FolderDatabase(url.replace("@", "/more@")),
    ):
        with pytest.raises(ValueError, match=r"URL|twice") as error:
            make()
        assert SECRET not in str(error.value)
