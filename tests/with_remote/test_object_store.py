import collections
import urllib.parse
import zipfile
from pathlib import Path

import av
import fsspec.config
import numpy as np
import pytest
from archives import comparable, contents_of, generator_of, png, record, stream_of, write_recordio, write_tar, write_zip
from object_store import CREDENTIALS, object_store

from bob.bio.generator import (
    FolderDatabase,
    LabelMap,
    LoadError,
    LoadVideo,
    ManifestDatabase,
    RecordIODatabase,
    ServerError,
    Shard,
    TarDatabase,
)
from bob.bio.generator._storage import remote, retrying, server
from bob.bio.generator._storage.urls import Url
from bob.bio.generator.torch import BioIterableDataset

FACES = {f"s{number % 3}/{number:02} é#%.png": png(number) for number in range(48)}


@pytest.fixture(scope="module")
def local(tmp_path_factory, videos):
    folder = tmp_path_factory.mktemp("bucket")
    clips = dict(list(contents_of(Path(videos.original_directory)).items())[::4])
    for name, content in {f"faces/{n}": c for n, c in FACES.items()}.items() | {
        f"clips/{n}": c for n, c in clips.items()
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    write_zip(folder / "faces.zip", {f"train/{name}": content for name, content in FACES.items()})
    write_tar(folder / "clips.tar", clips)
    write_recordio(folder / "train.rec", {number: record(number % 3, png(number)) for number in range(48)})
    for shard in range(2):
        samples = ({f"{shard}{n}.png": png(n), f"{shard}{n}.cls": b"%d" % (n % 2)} for n in range(6))
        write_tar(folder / f"shard-{shard}.tar", dict(collections.ChainMap(*samples)))
    return folder


@pytest.fixture(scope="module")
def filled(local):
    with object_store() as relay, pytest.MonkeyPatch.context() as patch:
        # With these, the client asks no other address for credentials. Its own retries would hide ours.
        settings = {"AWS_ENDPOINT_URL": relay.url, "AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": "1"}
        for name, value in (CREDENTIALS | settings).items():
            patch.setenv(name, value)
        for name in ("_PAUSES", "_PAUSES_AT_FIRST"):
            patch.setattr(retrying, name, (0, 0, 0))
        for name, content in contents_of(local).items():
            relay.put("/data/" + urllib.parse.quote(name), content)
        yield relay


@pytest.fixture
def store(filled):
    filled.reset()
    return filled


def listing(root):
    return ManifestDatabase.from_rows([{"path": name, "subject": name[:2]} for name in FACES], root)


DATABASES = {
    "folder": lambda at: FolderDatabase(f"{at}/faces/"),
    "manifest": lambda at: listing(f"{at}/faces"),
    "zip": lambda at: FolderDatabase(f"{at}/faces.zip/train"),
    "recordio": lambda at: RecordIODatabase(f"{at}/train.rec"),
    "braces": lambda at: TarDatabase(f"{at}/shard-{{0..1}}.tar"),
    "glob": lambda at: TarDatabase(f"{at}/shard-*.tar"),
}


@pytest.mark.parametrize("kind", DATABASES)
def test_a_bucket_gives_what_the_disk_does(store, local, kind, tmp_path):
    make, options = DATABASES[kind], {"shuffle": True, "shard": Shard(1, 2), "cache": tmp_path}
    expected = stream_of(make(local), **options | {"cache": None})
    database = make("s3://data")
    assert stream_of(database, **options) == expected
    store.reset()
    assert stream_of(database, **options) == expected
    # Only the probe reads, if its file is another rank's.
    assert sum(method == "GET" for method, _ in store.requests) <= 1


@pytest.mark.parametrize("kind", ["manifest", "zip", "recordio", "braces"])
def test_a_web_server_gives_the_same(store, local, kind):
    assert stream_of(DATABASES[kind](f"{store.url}/data"), shuffle=True) == stream_of(
        DATABASES[kind](local), shuffle=True
    )


def test_every_kind_of_worker(store, local):
    expected = stream_of(DATABASES["zip"](local), shuffle=True)
    database = DATABASES["zip"]("s3://data")
    assert stream_of(database, shuffle=True, processes=2) == expected
    files = database.objects()
    dataset = BioIterableDataset(database, files, None, LabelMap.fit(files), shuffle=True)
    for context in ("fork", "spawn"):
        batches = dataset.loader(8, num_workers=1, multiprocessing_context=context)
        dataset.set_epoch(0)
        assert (
            comparable(one for data, labels, keys in batches for one in zip(data.numpy(), labels, keys, strict=True))
            == expected
        )


@pytest.mark.parametrize(("variable", "half"), [("AWS_ENDPOINT_URL", 0), ("AWS_ENDPOINT_URL_S3", 1)])
def test_two_stores_with_the_same_names_stay_apart(store, local, monkeypatch, variable, half):
    """Every new worker imports S3's client, so each variable gives workers only half of the kinds."""
    first = {kind: make("s3://data") for kind, make in DATABASES.items()}
    with object_store() as other:
        for name in FACES:
            other.put("/data/faces/" + urllib.parse.quote(name), png(200))
        monkeypatch.setenv(variable, other.url)
        second = DATABASES["folder"]("s3://data")
        for processes in (0, 1):
            assert [data[0] for _, data, _, _ in stream_of(second, processes=processes)] == [200] * len(FACES)
            for kind, database in list(first.items())[half::2] if processes else first.items():
                assert stream_of(database, processes=processes) == stream_of(DATABASES[kind](local)), kind


@pytest.mark.parametrize("by", ["endpoint_url", "client_kwargs"])
def test_the_configuration_of_fsspec_comes_before_the_environment(store, local, monkeypatch, by):
    address = store.url if by == "endpoint_url" else {"endpoint_url": store.url}
    monkeypatch.setitem(fsspec.config.conf, "s3", {by: address})
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{store.url}/not-{by}")
    assert stream_of(DATABASES["folder"]("s3://data")) == stream_of(DATABASES["folder"](local))


def test_an_endpoint_that_the_client_is_told_to_ignore_is_not_passed_to_it(store, monkeypatch):
    assert server.Server(Url.of("s3://data")).file_system.endpoint_url == store.url
    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
    # Making a server sends no request.
    assert server.Server(Url.of("s3://data")).file_system.endpoint_url is None


@pytest.mark.parametrize("root", ["clips", "clips.tar"])
def test_videos_seek_on_a_server(store, local, root, monkeypatch):
    monkeypatch.setattr(remote, "_BLOCK_BYTES", 1 << 13)
    arguments, options = (LoadVideo(max_number_of_frames=3), True), {"shuffle": "uniform", "frame_keys": True}
    expected = stream_of(FolderDatabase(local / root), *arguments, **options)
    assert stream_of(FolderDatabase(f"s3://data/{root}"), *arguments, **options) == expected


@pytest.mark.parametrize("kind", ["folder", "manifest"])
def test_many_requests_are_under_way_and_one_fetches_each_file(store, kind):
    gen = generator_of(DATABASES[kind]("s3://data"), threads=1)
    store.reset()
    store.delay, store.crowd = 0.02, 16
    assert len(list(gen())) == len(store.requests) == len(FACES)
    assert store.most_under_way >= 16


def test_an_archive_is_read_by_ranges_and_listed_once(store, tmp_path):
    path = write_zip(
        tmp_path / "large.zip", {"a/1.png": png(1), "b/1.bin": bytes(8 << 20), "c/1.png": png(2)}, zipfile.ZIP_STORED
    )
    store.put("/data/large.zip", path.read_bytes())
    assert len(stream_of(FolderDatabase("s3://data/large.zip"))) == 2
    assert store.bytes_sent < 3 << 20
    store.reset()
    database = FolderDatabase("s3://data/large.zip")
    assert store.bytes_sent <= 512
    store.put("/data/large.zip", write_zip(path, {"a/1.png": png(3), "b/1.png": png(4)}).read_bytes())
    with pytest.raises(ServerError, match="has changed since it was listed"):
        stream_of(database, on_error="skip")
    assert [data[0] for _, data, _, _ in stream_of(FolderDatabase("s3://data/large.zip"))] == [3, 4]


@pytest.mark.parametrize("protocol", ["s3", "http"])
@pytest.mark.parametrize("fault", [500, "cut"])
def test_a_failed_request_is_tried_again(store, local, protocol, fault):
    tries = collections.Counter()

    def fails_twice(path):
        tries[path] += 1
        return fault if tries[path] <= 2 else None

    database = listing("s3://data/faces" if protocol == "s3" else f"{store.url}/data/faces")
    store.fault = fails_twice
    assert stream_of(database, files=database.objects()[:4]) == stream_of(
        database, files=listing(local / "faces").objects()[:4]
    )


def test_a_store_that_refuses_signed_urls_is_read_all_the_same(store, local):
    server._client.cache_clear()
    store.fault = lambda path: 403 if "Signature" in path else None
    gen = generator_of(listing("s3://data/faces"))
    assert comparable(gen()) == stream_of(listing(local / "faces"))
    assert any("X-Amz-Signature" in path for _, path in store.requests)
    store.requests.clear()
    assert len(list(gen())) == len(store.requests)
    assert not any("Signature" in path for _, path in store.requests)
    server._client.cache_clear()


@pytest.mark.parametrize("refuses_signed_urls", [False, True])
def test_an_empty_object_is_a_bad_file_and_a_replaced_one_stops_the_pass(store, refuses_signed_urls):
    server._client.cache_clear()
    store.fault = lambda path: 403 if refuses_signed_urls and "Signature" in path else None
    store.put("/data/empty/a/1.png")
    with pytest.raises(LoadError, match="empty"):
        stream_of(ManifestDatabase.from_rows([{"path": "a/1.png", "subject": 1}], "s3://data/empty"))
    store.put("/data/replaced/a/1.png", png(1))
    database = FolderDatabase("s3://data/replaced")
    store.put("/data/replaced/a/1.png", png(2))
    with pytest.raises(ServerError, match="has changed since it was listed"):
        stream_of(database, on_error="skip")
    server._client.cache_clear()


def test_one_failure_does_not_end_the_use_of_signed_urls(store):
    server._client.cache_clear()
    faults = iter([503])
    store.fault = lambda _: next(faults, None)
    assert len(stream_of(listing("s3://data/faces"))) == len(FACES)
    assert sum("Signature" not in path for _, path in store.requests) == 1


def test_a_signed_url_tells_the_size_and_version_that_the_client_does(store):
    bucket = server.Server(Url.of("s3://data"))
    info = bucket.info("data/faces.zip")
    assert [(method, "Signature" in path) for method, path in store.requests] == [("HEAD", True)]
    assert info.items() <= bucket.file_system.info("data/faces.zip").items()


@pytest.mark.parametrize("protocol", ["s3", "http"])
@pytest.mark.parametrize("status", [400, 401, 403, 429, 503])
def test_only_a_missing_file_is_skipped(store, protocol, status):
    database = listing("s3://data/faces" if protocol == "s3" else f"{store.url}/data/faces")
    gen = generator_of(database, files=database.objects()[:12], on_error="skip")
    store.fault = lambda path: 404 if "/08" in path else None
    assert (len(list(gen())), gen.skipped) == (11, ["s2/08 é#%".encode()])
    store.fault = lambda path: status if "/07" in path else None
    with pytest.raises(ServerError, match=r"s1/07"):
        list(gen())
    assert len(gen.skipped) == 1


def test_a_missing_root_is_named(store):
    with pytest.raises(LoadError, match="there is no s3://data/faces/gone"):
        stream_of(ManifestDatabase.from_rows([{"path": "gone.png", "subject": 1}], "s3://data/faces"))
    for root in ("s3://data/nothing", "s3://data/nothing.zip"):
        with pytest.raises((ValueError, FileNotFoundError), match=root):
            FolderDatabase(root)
    with pytest.raises(ServerError, match="no bucket for s3://no-bucket"):
        FolderDatabase("s3://no-bucket")


def test_a_glob_is_whole_and_fresh(store, local):
    pattern, failed = "s3://data/parts/*/*.tar", set()
    for count, folder in enumerate("ab", 1):
        store.put(f"/data/parts/{folder}/0.tar", (local / "shard-0.tar").read_bytes())
        failed.clear()
        store.fault = lambda path: None if path in failed or "prefix=" not in path else failed.add(path) or 500
        assert len(TarDatabase(pattern).objects()) == 6 * count
    store.fault = lambda path: 500 if "parts%2Fb" in path else None
    with pytest.raises(ServerError, match="parts/b keep failing"):
        TarDatabase(pattern)


def test_the_headers_for_web_servers_do_not_reach_s3(store, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"X-Token": "for the web"}})
    server._client.cache_clear()
    assert len(stream_of(listing("s3://data/faces"))) == len(FACES)
    assert any("X-Amz-Signature" in path for _, path in store.requests)
    assert "x-token" not in store.header_names


@pytest.mark.parametrize("first_failure", range(2, 12, 3))
def test_a_failure_within_a_video_is_neither_its_end_nor_damage(store, local, monkeypatch, first_failure):
    monkeypatch.setattr(remote, "_BLOCK_BYTES", 1 << 14)
    path = local / "noise/a/1.mkv"
    if not path.exists():
        path.parent.mkdir(parents=True)
        write_noise(path)
        store.put("/data/noise/a/1.mkv", path.read_bytes())
    database = ManifestDatabase.from_rows([{"path": "a/1.mkv", "subject": 1}], f"{store.url}/data/noise")
    gen = generator_of(database, LoadVideo(), True, threads=1, on_error="skip")
    store.reset()
    store.fault = lambda _: 500 if len(store.requests) > first_failure else None
    with pytest.raises(ServerError, match=r"requests for .* keep failing"):
        list(gen())


def write_noise(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=64, height=64, pix_fmt="yuv420p")
        for frame in np.random.default_rng(0).integers(256, size=(80, 64, 64, 3), dtype=np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    "row", ["{url}/data/faces/a.png", "s3://other/a.png", "../a.png", "a/../../b.png", "//a/b.png"]
)
def test_a_row_cannot_name_another_place(store, tmp_path, row):
    rows = [{"path": row.format(url=store.url), "subject": 1}]
    with pytest.raises(ValueError, match="row 0: its path does not lie below"):
        ManifestDatabase.from_rows(rows, "s3://data/faces")
    with pytest.raises(LoadError, match="there is no file"):
        stream_of(ManifestDatabase.from_rows(rows, tmp_path))
    assert not store.requests
