"""We read what the ffmpeg program reads, over a seeded choice of what it can write."""

import numpy as np
import pytest
from video_sweep import PREDICTING, STREAMS, encoders, encoding, muxers, pixel_formats, read, run, takes_no_video, write

from bob.bio.generator import LoadError, decode_video

pytestmark = pytest.mark.usefixtures("ffmpeg")

# The program may be of another version than PyAV's FFmpeg, and so round and spread chroma differently.
# Neighbouring frames differ by about 10.
MEAN_DIFFERENCE = 3
PARTS = 4
UNSUPPORTED = {"film_cpk": "not supported", "fits": "FITS image", "roq": "not supported", "smjpeg": "not supported"}


def seeded(name):
    return np.random.default_rng(list(name.encode()))


def decoded(path, strict=True):
    """All frames, having checked that random access and decoding from bytes give the same."""
    options = {"layout": "HWC", "bits": 8, "strict": strict}
    frames = decode_video(path, **options)
    random = seeded(path.name)
    for wanted in ([len(frames) - 1], random.integers(len(frames), size=1), random.integers(len(frames), size=4)):
        assert np.array_equal(decode_video(path, wanted, **options), frames[wanted]), f"{path.name}: {wanted}"
    assert np.array_equal(decode_video(path.read_bytes(), **options), frames), path.name
    return frames


def assert_close(ours, expected, name):
    assert ours.shape == expected.shape, name
    assert np.abs(ours.astype(np.int16) - expected).mean(axis=(1, 2, 3)).max() <= MEAN_DIFFERENCE, name


def written_and_read(options_by_path, count=4):
    """The program's frames of those files that it could write and read back."""
    return read([path for path, options in options_by_path.items() if write(path, options, count)])


def compare(theirs):
    for path, expected in theirs.items():
        assert_close(decoded(path), expected, path.name)


@pytest.mark.parametrize("part", range(PARTS))
def test_encoders(tmp_path, part):
    first, second = {}, {}
    for encoder in encoders()[part::PARTS]:
        random = seeded(encoder)
        pixel_format = random.choice(pixel_formats(encoder))
        # AVI labels some codecs as uncompressed, and the program then reads noise. SVT-AV1 hangs if it is refused.
        containers = ["mkv"] if encoder == "libsvtav1" else random.permutation(["mov", "mkv", "nut"])
        for choice, container in zip((first, second), containers, strict=False):
            choice[tmp_path / f"{encoder}-{pixel_format}.{container}"] = encoding(encoder, pixel_format)
    theirs = written_and_read(first)
    done = {path.stem for path in theirs}
    theirs |= written_and_read({path: options for path, options in second.items() if path.stem not in done})
    compare(theirs)
    assert len(theirs) >= 8


@pytest.mark.parametrize(("container", "count"), [("nut", 10), ("avi", 0), ("mov", 0)])
def test_uncompressed_pixel_formats(tmp_path, container, count):
    usual = ["pal8", "monow", "gray", "bgr24", "uyvy422", "rgb555le"]
    names = [*usual, *seeded(container).permutation(pixel_formats("rawvideo"))[:count]]
    theirs = written_and_read({tmp_path / f"{name}.{container}": encoding("rawvideo", name) for name in names})
    compare(theirs)
    assert len(theirs) >= 0.8 * len(names)


@pytest.mark.parametrize("part", range(PARTS))
def test_containers(tmp_path, part):
    chosen = [muxer for muxer in muxers()[part::PARTS] if not takes_no_video(muxer)]
    theirs = written_and_read({tmp_path / f"{muxer}.bin": f"-f {muxer}" for muxer in chosen}, count=14)
    for muxer in UNSUPPORTED.keys() & muxers()[part::PARTS]:
        del theirs[path := tmp_path / f"{muxer}.bin"]
        with pytest.raises(LoadError, match=UNSUPPORTED[muxer]):
            decoded(path)
    compare(theirs)
    assert len(theirs) >= 4


def assert_is_part_of(whole, path, theirs):
    """Our frames are a run of the whole video's, and no fewer than the program reads rightly.

    It also shows frames that it makes up, or that an edit list hides. FFmpeg makes them up for us too, except where
    the decoder can tell.
    """
    ours = decoded(path, strict=False)
    number_of = {frame.tobytes(): number for number, frame in enumerate(whole)}
    our_numbers = [number_of.get(frame.tobytes()) for frame in ours]
    right = [number for number in our_numbers if number is not None]
    assert right == list(range(right[0], right[0] + len(right))), path.name
    assert our_numbers[-len(right) :] == right, path.name
    assert_close(ours[-len(right) :], theirs[-len(right) :], path.name)
    if len(theirs) > len(right) and right[0] and "edit list" not in path.name:
        passed_over = np.abs(theirs[-len(right) - 1].astype(np.int16) - whole[right[0] - 1]).mean()
        assert passed_over > 1, path.name


@pytest.mark.parametrize("codec", PREDICTING)
def test_cuts_joins_and_captures(tmp_path, codec):
    options, containers = PREDICTING[codec]
    random = seeded(codec)
    for container in random.permutation(containers.split())[: 2 if codec.endswith("open") else 1]:
        path = tmp_path / f"whole.{container}"
        if not write(path, f"{options} -pix_fmt yuv420p" + " -f m4v" * (container == "m4v"), count=48):
            pytest.skip(f"this ffmpeg program cannot write {codec}")
        content = path.read_bytes()
        start = round(random.uniform(0.2, 0.9), 2)
        cut = tmp_path / (f"edit list.{container}" if container in ("mp4", "mov") else f"cut.{container}")
        is_cut = run("-ss", start, "-i", path, "-c", "copy", cut) is not None
        joined, capture = tmp_path / f"joined.{container}", tmp_path / f"capture.{container}"
        if container in STREAMS:
            joined.write_bytes(content * 2)
            capture.write_bytes(content[int(len(content) * start / 2) :])
        else:
            (tmp_path / "list.txt").write_text(f"file {path.name}\n" * 2)
            run("-f", "concat", "-i", tmp_path / "list.txt", "-c", "copy", joined)
            run("-i", path, "-ss", start, "-c", "copy", "-copyinkf", capture)
        theirs = read([path, joined, capture, *[cut] * is_cut])
        compare({path: theirs[path]})
        whole = decode_video(path, layout="HWC")
        for part in theirs.keys() & {cut, capture}:
            assert_is_part_of(whole, part, theirs[part])
        if joined in theirs:
            assert_close(decoded(joined, strict=False), theirs[joined], joined.name)
