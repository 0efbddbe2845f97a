"""A .tar.gz is read in any order. test_archives.py runs it through what all archives must do."""

import concurrent.futures
import gzip
import random
import shutil
import zlib

import numpy as np
import pytest
from archives import png, stream_of, write_tar
from protocols import first_pixels, lfw_images, lfw_lines

from bob.bio.generator import BioGeneratorError, FolderDatabase, TarDatabase
from bob.bio.generator._storage import gzips, seek_points
from bob.bio.generator._storage.parts import LocalSource
from bob.bio.generator.evaluation import Trials


def mixed_bytes(draw, size):
    """Noise, zeros and what compresses a little, so that Deflate uses each kind of block."""
    rng, content = np.random.default_rng(draw.randrange(1 << 32)), bytearray()
    while len(content) < size:
        content += rng.integers(draw.choice([1, 4, 40, 40, 256]), size=draw.randrange(90_000), dtype=np.uint8).tobytes()
    return bytes(content[:size])


def members(seed=0):
    draw = random.Random(seed)
    return {f"s{number % 3}/{number:02}.png": mixed_bytes(draw, 40_000) for number in range(30)}


def contents(database):
    return {file.make_path(): file.read_bytes() for file in database.objects()}


def flushed(content):
    """As pigz writes it."""
    packer = zlib.compressobj(1, wbits=31)
    parts = [
        packer.compress(content[at : at + 50_000]) + packer.flush(zlib.Z_SYNC_FLUSH)
        for at in range(0, len(content), 50_000)
    ]
    return b"".join(parts) + packer.flush()


def joined(content, step):
    """As bgzip or cat write it, with an empty part and padding at the end."""
    parts = [content[at : at + step] for at in range(0, len(content), step)]
    return b"".join(gzip.compress(part, 1) for part in [*parts[:2], b"", *parts[2:], b""]) + bytes(100)


PACKERS = {
    "plain": lambda content: gzip.compress(content, 1),
    "stored": lambda content: gzip.compress(content, 0),
    "flushed": flushed,
    "small parts": lambda content: joined(content, 60_000),
    "large parts": lambda content: joined(content, 700_001),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_any_range_from_any_thread(tmp_path, monkeypatch, packer):
    monkeypatch.setattr(seek_points, "SPACING", 40_000)
    monkeypatch.setattr(seek_points, "_STRETCH_BYTES", 500_000)
    draw = random.Random(packer)
    content = mixed_bytes(draw, 6_000_000)
    (tmp_path / "a.gz").write_bytes(PACKERS[packer](content))
    source = gzips.GzipSource(packed := LocalSource(str(tmp_path / "a.gz")))
    assert source.open().read() == content
    starts = [draw.randrange(len(content)) for _ in range(200)]
    ranges = [(start, min(draw.randrange(100_000), len(content) - start)) for start in starts]
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert all(threads.map(lambda one: source.read(*one) == content[one[0] : sum(one)], ranges))
    assert np.diff(gzips._bounds(packed)).max() < 500_000
    if packer == "plain":
        assert {point.bits for point in seek_points.seek_points(packed, len(content))} == set(range(8))


def test_a_cut_or_a_flipped_bit_is_never_a_shorter_listing(tmp_path):
    whole = write_tar(tmp_path / "whole.tgz", members(), "w:gz").read_bytes()
    draw = random.Random(0)
    cuts = [whole[:at] for at in (2, 11, len(whole) - 8, len(whole) - 1, *draw.sample(range(len(whole)), 4))]
    flips = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in draw.sample(range(99, len(whole)), 4)]
    unfinished = whole[: len(whole) // 2].ljust(len(whole), b"\0")
    cut_before_packing = gzip.compress(gzip.decompress(whole)[:500_000], 1)
    for number, content in enumerate([*cuts, *flips, unfinished, cut_before_packing]):
        (path := tmp_path / f"{number}.tgz").write_bytes(content)
        with pytest.raises(ValueError, match=rf"{number}\.tgz: .*cut off.*Download it again"):
            FolderDatabase(path)


def test_a_span_that_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(gzips, "_MOST_SPAN_BYTES", 1 << 20)
    with pytest.raises(ValueError, match=r"no seek point in over 1 MiB.*gzip -d"):
        FolderDatabase(write_tar(tmp_path / "a.tgz", {"s/0.png": bytes(3 << 20)}, "w:gz"))


def test_a_gzip_file_that_is_no_tar(tmp_path):
    (tmp_path / "list.gz").write_bytes(gzip.compress(b"a.png\n" * 200))
    with pytest.raises(ValueError, match="holds no tar"):
        FolderDatabase(tmp_path / "list.gz")


def test_seek_points_are_made_once_and_again_when_they_are_stale_or_damaged(tmp_path, index_folder, monkeypatch):
    made = []
    monkeypatch.setattr(gzips, "seek_points", lambda *given: made.append(1) or seek_points.seek_points(*given))
    path, first, second = tmp_path / "a.tar.gz", members(1), members(2)
    database = FolderDatabase(write_tar(path, first, "w:gz"))
    assert (contents(database), contents(FolderDatabase(path)), len(made)) == (first, first, 1)
    (kept,) = index_folder.rglob("*.pieces")
    assert not kept.stat().st_mode & 0o077
    whole = kept.read_bytes()
    for damaged in (whole[:-9], whole[:50_000] + bytes(len(whole) - 50_000), whole[:30] + b"?" + whole[31:]):
        kept.write_bytes(damaged)
        assert (contents(FolderDatabase(path)), kept.read_bytes()) == (first, whole)
    shutil.rmtree(index_folder)
    assert contents(database) == first
    write_tar(path, second, "w:gz")
    assert contents(database) == contents(FolderDatabase(path)) == second


def test_without_an_index_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BOB_GENERATOR_INDEX", "")
    assert contents(FolderDatabase(write_tar(tmp_path / "a.tgz", members(), "w:gz"))) == members()


def test_shards_give_the_stream_of_their_plain_tars(tmp_path):
    for folder, suffixes in (("plain", ["tar"] * 3), ("packed", ["tar.gz", "tar", "tgz"])):
        (tmp_path / folder).mkdir()
        for shard, suffix in enumerate(suffixes):
            samples = {f"{n}.png": png(4 * shard + n) for n in range(4)} | {f"{n}.cls": b"%d" % n for n in range(4)}
            write_tar(tmp_path / folder / f"{shard}.{suffix}", samples, "w" if suffix == "tar" else "w:gz")
    packed = TarDatabase(tmp_path / "packed")
    assert stream_of(packed, shuffle=True) == stream_of(TarDatabase(tmp_path / "plain"), shuffle=True)
    write_tar(tmp_path / "packed/0.tar.gz", {"9.png": png(9), "9.cls": b"9"}, "w:gz")
    with pytest.raises(BioGeneratorError, match="has changed since it was listed"):
        stream_of(packed, on_error="skip")


def test_lfw_as_it_ships(tmp_path):
    (tmp_path / "pairs.txt").write_text("\n".join(lfw_lines()))
    archive = write_tar(tmp_path / "lfw.tgz", {f"lfw/{name}": one for name, one in lfw_images().items()}, "w:gz")
    pixels = first_pixels(Trials.from_lfw(tmp_path / "pairs.txt", archive))
    assert (len(pixels), pixels["P_3/P_3_0002"]) == (40, 32)
