"""LoadVideo on still images, on folders of frames, and on blobs that have no path."""

import io
import shutil

import numpy as np
import pytest
from media import box, cut_off, numbers, picture, reference, write_json, write_numbered, write_video
from PIL import Image
from streams import check_resumes, exact

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    Box,
    FolderDatabase,
    LoadError,
    LoadImage,
    LoadVideo,
    decode_video,
)
from bob.bio.generator._media.video import timeline
from bob.bio.generator._storage.blob import Blob, FileBlob, FrameFolder


class Elsewhere(Blob):
    """A file that can be reached only through `open`, as a member of an archive can."""

    def __init__(self, path, opened=None):
        self._file, self._opened = FileBlob(str(path)), [] if opened is None else opened

    def __str__(self):
        return f"archive/{self._file}"

    def open(self):
        self._opened.append(self._file.path)
        return io.BytesIO(self._file.read())

    def size(self):
        return self._file.size()

    def stamp(self):
        return "elsewhere", *self._file.stamp()


def records(blob, *, shuffle=False, on_error="raise", **options):
    load = LoadVideo(source=lambda _: blob, **options)
    return BioGenerator(None, ["v"], load, multiple_samples=True, frame_keys=True, shuffle=shuffle, on_error=on_error)


@pytest.fixture
def frames(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(12)]
    for number, path in enumerate(paths):
        Image.fromarray(picture(number)).save(path)
    return paths


@pytest.mark.parametrize("options", [{}, {"upright": False}, {"color": "gray", "size": 20, "crop": Box(1, 2, 9, 9)}])
def test_a_real_still_is_one_frame_with_load_images_pixels(samples, options):
    for path in sorted((samples / "images").iterdir()):
        expected = LoadImage(**{"color": "rgb", **options})(None, path)
        assert np.array_equal(LoadVideo(**options)(None, path), [expected]), path
        assert np.array_equal(decode_video(path.read_bytes(), **options), [expected]), path


@pytest.mark.parametrize("extension", ["jpg", "png", "bmp", "tif", "webp", "jp2", "ppm"])
def test_photos_stand_among_videos(tmp_path, extension):
    write_numbered(tmp_path / "files/s/a.mp4", 5)
    Image.fromarray(picture(9)).save(tmp_path / f"files/s/b.{extension}")
    write_json(tmp_path / "notes/s/a.json", dict.fromkeys(range(5), box(0, 0, 48, 96)))
    write_json(tmp_path / "notes/s/b.json", box(0, 0, 48, 96))
    database = FolderDatabase(tmp_path / "files", annotations=tmp_path / "notes")
    load = LoadVideo(size=(24, 48), crop=AnnotationCrop(), fps=10)
    gen = BioGenerator(database, database.objects(), load, multiple_samples=True, frame_keys=True, shuffle=True)
    data, _, keys = next(gen.batches(8))
    assert dict(zip(keys, numbers(data), strict=True)) == {b"s/a_0": 0, b"s/a_2": 2, b"s/b_0": 9}


@pytest.mark.parametrize(
    ("name", "codec", "form", "pixel_format"),
    [("a.jpg", "mjpeg", "mjpeg", "yuvj420p"), ("a.png", "apng", "apng", "rgb24"), ("a.gif", "gif", "gif", "rgb8")],
)
def test_a_video_that_is_named_like_an_image_keeps_all_its_frames(tmp_path, name, codec, form, pixel_format):
    path = write_video(tmp_path / name, 4, codec, pixel_format=pixel_format, format=form)
    assert numbers(LoadVideo()(None, path)) == [0, 1, 2, 3]


def test_a_cut_off_still_is_an_error(tmp_path):
    Image.fromarray(picture(0)).save(tmp_path / "a.jpg")
    cut_off(tmp_path / "a.jpg")
    with pytest.raises(LoadError, match=r"a.jpg.*cut off"):
        LoadVideo()(None, tmp_path / "a.jpg")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_number_of_frames": 5, "layout": "HWC"},
        {"selection_style": "random", "max_number_of_frames": 4, "crop": Box(4, 4, 20, 30)},
        {"clip_length": 3, "clip_step": 2, "clip_hop": 2},
        {"clip_length": 3, "random_clips": 2, "bits": 16},
    ],
)
@pytest.mark.parametrize("shuffle", [False, True, "uniform"])
def test_a_folder_of_frames_gives_what_a_lossless_video_of_them_does(tmp_path, frames, options, shuffle):
    video = write_video(tmp_path / "v.mkv", 12, "ffv1", pixel_format="bgr0")
    folder = FrameFolder("v", list(map(Elsewhere, frames)))
    found = sorted(exact(records(folder, shuffle=shuffle, **options)()))
    assert found and found == sorted(exact(records(video, **options)()))


def test_a_folder_of_frames_follows_annotations_and_resumes(frames):
    class Annotated:
        key, annotations = "v", {number: box(0, 0, 48, 96) for number in range(12) if number != 4}

    folder = FrameFolder("v", list(map(Elsewhere, frames)))
    load = LoadVideo(size=(24, 48), crop=AnnotationCrop(), clip_length=3, source=lambda _: folder)
    assert [numbers(clip) for clip in load(None, Annotated())] == [[0, 1, 2], [5, 6, 7], [8, 9, 10]]
    check_resumes(lambda: records(folder, shuffle=True), step=5)


@pytest.mark.parametrize("options", [{}, {"size": 16}, {"size": 16, "crop": Box(0, 0, 9, 9)}])
def test_only_the_frames_that_are_asked_for_are_read(frames, options):
    opened = []
    folder = FrameFolder("v", [Elsewhere(path, opened) for path in frames])
    LoadVideo(max_number_of_frames=3, source=lambda _: folder, **options)(None, "v")
    assert opened == [str(frames[number]) for number in (2, 6, 10)]


def test_a_damaged_frame_is_named_and_costs_no_other(frames):
    cut_off(frames[0])
    folder = FrameFolder("v", list(map(Elsewhere, frames)))
    with pytest.raises(LoadError, match=r"'v'.*frame 0 is .*0\.png, and it is cut off"):
        LoadVideo(source=lambda _: folder)(None, "v")
    frames[0].write_bytes(frames[1].read_bytes())
    gen = records(folder, on_error="skip", shuffle=True)
    cut_off(frames[0])
    assert sorted(numbers(data for data, _, _ in gen())) == list(range(1, 12))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264"])
def test_a_video_without_a_path_is_read_in_any_order(tmp_path, name):
    path = write_numbered(tmp_path / name, 30)
    assert np.array_equal(decode_video(Elsewhere(path), [28, 3, 17]), reference(path)[[28, 3, 17]])
    assert exact(records(Elsewhere(path), shuffle="uniform")()) == exact(records(path, shuffle="uniform")())


def test_a_video_without_a_path_or_an_index_is_counted_once(tmp_path, monkeypatch):
    path = write_numbered(tmp_path / "a.h264", 30)
    assert numbers(decode_video(Elsewhere(path), max_number_of_frames=1)) == [15]
    monkeypatch.setattr(timeline, "decode_all", None)
    assert numbers(decode_video(Elsewhere(path), max_number_of_frames=1)) == [15]
    write_numbered(path, 10)
    monkeypatch.undo()
    assert numbers(decode_video(Elsewhere(path), max_number_of_frames=1)) == [5]


@pytest.mark.parametrize("archive", ["zip", "tar"])
def test_every_kind_of_video_reads_from_an_archive(tmp_path, archive):
    root = tmp_path / "set"
    write_numbered(root / "s1/a.mp4", 20)
    write_numbered(root / "s1/b.avi", 20)
    (root / "s2").mkdir()
    Image.fromarray(picture(7)).save(root / "s2/c.jpg")
    np.save(root / "s2/d.npy", [picture(number).transpose(2, 0, 1) for number in range(9)])

    def stream(place):
        database, load = FolderDatabase(place), LoadVideo(clip_length=1, random_clips=3)
        return exact(BioGenerator(database, database.objects(), load, multiple_samples=True, frame_keys=True)())

    assert len(stream(root)) == 12
    assert stream(shutil.make_archive(str(root), archive, root)) == stream(root)


def test_a_long_folder_of_frames_is_read_in_natural_order(tmp_path):
    (tmp_path / "s/v").mkdir(parents=True)
    for number in range(70):
        Image.fromarray(picture(number)).save(tmp_path / f"s/v/{3 * number}.png")
    database = FolderDatabase(tmp_path, frame_folders=True)
    gen = BioGenerator(
        database, database.objects(), LoadVideo(), multiple_samples=True, record_to_target=lambda r: r.frames
    )
    assert [(*numbers([data]), frame) for data, frame, _ in gen()] == [(number, number) for number in range(70)]


def test_motion_jpeg_with_a_damaged_second_picture_is_no_still(tmp_path):
    pictures = []
    for number in range(4):
        Image.fromarray(picture(number)).save(encoded := io.BytesIO(), "JPEG")
        pictures.append(encoded.getvalue())
    pictures[1] = pictures[1][:700] + b"\xff\xd9"
    with pytest.raises(LoadError, match="damaged"):
        decode_video(b"".join(pictures))


def test_of_several_pages_the_first_is_read_only_if_asked(tmp_path):
    first, second = (Image.fromarray(picture(number)) for number in (3, 4))
    first.save(tmp_path / "pages.tif", save_all=True, append_images=[second])
    with pytest.raises(LoadError, match="several pages"):
        decode_video(tmp_path / "pages.tif")
    assert numbers(decode_video(tmp_path / "pages.tif", strict=False)) == [3]


def test_flat_annotations_serve_only_a_video_of_one_frame(tmp_path):
    options = {"crop": AnnotationCrop(), "annotations": box(0, 0, 8, 16)}
    Image.fromarray(picture(0)).save(tmp_path / "a.gif")
    assert decode_video(tmp_path / "a.gif", **options).shape == (1, 3, 8, 16)
    with pytest.raises(LoadError, match="one annotation, as an image does"):
        decode_video(write_numbered(tmp_path / "a.mp4", 2), **options)
