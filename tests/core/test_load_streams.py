"""`LoadStreams` over each kind of file, and what it refuses."""

import itertools
import os
import shutil

import av
import h5py
import numpy as np
import pytest
from archives import contents_of, write_tar, write_zip
from captures import (
    RATE,
    all_three,
    exact,
    generator,
    heard_at,
    make_captures,
    packets,
    rows_of,
    seen_at,
    steady,
    unbatched,
    without,
    write_capture,
)
from media import box, damage_frame, picture, shown, write_json, write_video
from PIL import Image
from streams import MODES

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    CombinedDatabase,
    LoadAudio,
    LoadError,
    LoadImage,
    LoadStreams,
    LoadVideo,
    ManifestDatabase,
    Shard,
)
from bob.bio.generator.evaluation import collect


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Tests must not change it."""
    make_captures(root := tmp_path_factory.mktemp("captures"))
    return root


@pytest.fixture(scope="module")
def captures(root):
    return ManifestDatabase.from_rows(rows_of(3), root)


def one_row(root, path, **cells):
    return ManifestDatabase.from_rows([{"path": path, "subject_id": "s", **cells}], root, annotations=root)


def records_of(database, load, multiple=True, **options):
    return [data for data, _, _ in generator(database, load, multiple, **options)()]


def beside(other, **leader):
    return LoadStreams({"color": LoadVideo(**leader), "other": other}, paths={"other": "other"})


def with_sound(sound=None, **leader):
    return LoadStreams({"color": LoadVideo(**leader), "sound": sound or LoadAudio()})


def but(count, *missing):
    return [number for number in range(count) if number not in missing]


def write_frames(folder, numbers, name="{}.png".format):
    folder.mkdir()
    for number in numbers:
        Image.fromarray(picture(number)).save(folder / name(number))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fps": 10, "clip_length": 2},
        {"max_number_of_frames": 5},
        {"clip_length": 4, "clip_hop": 3, "clip_step": 2},
        {"clip_length": 4, "random_clips": 2},
        {"selection_style": "random", "max_number_of_frames": 4},
    ],
    ids=str,
)
@pytest.mark.parametrize("multiple", [True, False])
def test_the_leader_gives_what_it_would_alone(captures, options, multiple):
    def records(load):
        return list(generator(captures, load, multiple, seed=3, record_to_target=lambda one: np.sum(one.frames))())

    load = LoadStreams({"color": LoadVideo(**options), "depth": LoadVideo(color="gray")}, paths={"depth": "depth"})
    for (data, *rest), (alone, *rest_alone) in zip(records(load), records(LoadVideo(**options)), strict=True):
        assert list(data) == ["color", "depth"] and np.array_equal(data["color"], alone) and rest == rest_alone
        assert np.abs(seen_at(data["depth"]) - seen_at(alone)).max() <= 34


@pytest.mark.parametrize("shuffle", MODES[:5])
def test_ranks_share_each_record_once(captures, shuffle):
    load = all_three(clip_length=3)
    shares = [generator(captures, load, shuffle=shuffle, shard=Shard(rank, 2)) for rank in range(2)]
    assert sorted(exact([*shares[0](), *shares[1]()])) == sorted(exact(generator(captures, load)()))


@pytest.mark.parametrize("workers", [{"threads": 3}, {"processes": 2}], ids=str)
def test_workers_read_an_archive_as_the_loop_reads_its_folder(captures, root, tmp_path, workers):
    write_zip(tmp_path / "all.zip", {f"wrapped/{name}": content for name, content in contents_of(root).items()})
    zipped, load = ManifestDatabase.from_rows(rows_of(3), tmp_path / "all.zip"), all_three(clip_length=2)
    gen = BioGenerator(zipped, list(zipped.objects()), load, None, True, shuffle="uniform", **workers)
    assert exact(unbatched(gen.batches(4))) == exact(generator(captures, load, shuffle="uniform")())


def test_paths_start_at_the_root_of_each_combined_database(captures, root, tmp_path):
    write_tar(tmp_path / "all.tar", contents_of(root))
    both = CombinedDatabase({"a": captures, "b": ManifestDatabase.from_rows(rows_of(3), tmp_path / "all.tar")})
    once = [record[1:] for record in exact(generator(captures, all_three())())]
    assert [record[1:] for record in exact(generator(both, all_three())())] == once * 2


def test_collect_pools_each_capture(captures):
    outputs = collect(lambda data: data["depth"].max(axis=(1, 2)), generator(captures, all_three()), pool="max")
    assert outputs.values.tolist() == [933, 667, 1333]


@pytest.mark.parametrize("leader", [{}, {"clip_length": 2, "random_clips": 30}], ids=str)
@pytest.mark.parametrize("changed", ["color", "depth", "sound"])
def test_the_cache_notices_a_change_in_any_file(tmp_path, leader, changed):
    def write(name, late):
        times = {"sound": packets(400) + late} if name == "sound" else {"frames": steady(25, 400) + late}
        write_capture(tmp_path / f"{name}.mkv", codec="depth", **times)

    loaders = {"color": LoadVideo(color="gray", **leader), "depth": LoadVideo(color="gray"), "sound": LoadAudio()}
    load = LoadStreams(loaders, paths={"depth": "depth", "sound": lambda file: "sound.mkv"})
    for name in loaders:
        write(name, 0)
    database = one_row(tmp_path, "color.mkv", depth="depth.mkv")
    before = exact(generator(database, load, cache=tmp_path / "cache")())
    write(changed, 1000)
    assert before != exact(generator(database, load, cache=tmp_path / "cache")()) == exact(generator(database, load)())


@pytest.mark.parametrize("leader", [{"clip_length": 2}, {"clip_length": 2, "random_clips": 3}], ids=str)
def test_a_cache_saves_decoding_and_keeps_drawing(captures, tmp_path, monkeypatch, leader):
    plain, cached = (generator(captures, all_three(**leader), cache=cache) for cache in (None, tmp_path))
    epochs = [exact(plain()) for _ in range(2)]
    assert exact(cached()) == epochs[0] and (epochs[0] != epochs[1]) == ("random_clips" in leader)
    monkeypatch.delattr("bob.bio.generator._readers.frame_sources.Video")
    assert exact(cached()) == epochs[1]


def test_offsets_and_paths_tell_cached_records_apart(captures, tmp_path):
    loads = all_three(), all_three(offsets={"depth": 0.07}), all_three(lambda file: "depth2.mkv", size=None)
    for load in loads:
        assert exact(generator(captures, load, cache=tmp_path)()) == exact(generator(captures, load)())


def test_a_rows_start_and_end_are_on_the_leaders_clock(root):
    database = one_row(root, "color2.mkv", depth="depth2.mkv", start="0.4", end="0.8")
    (whole,) = records_of(database, all_three(offsets={"depth": 0.2}), multiple=False)
    assert seen_at(whole["color"]).tolist() == list(range(400, 800, 40))
    assert np.abs(seen_at(whole["depth"]) + 200 - seen_at(whole["color"])).max() <= 34
    assert np.allclose(heard_at(whole["sound"]), np.arange(400, 800, 1000 / RATE))


def test_called_directly_it_gives_the_whole_capture(captures):
    data = all_three()(captures, captures.objects()[0])
    assert [part.shape for part in data.values()] == [(25, 3, 24, 48), (25, 12, 24), (RATE,)]


@pytest.mark.parametrize(("length", "late", "frames"), [(2000, 920, 27), (12000, 1160, 271)])
def test_a_second_or_a_tenth_may_be_left_out_but_not_more(tmp_path, length, late, frames):
    write_capture(tmp_path / "a.mkv", steady(25, length), codec="depth")
    database = one_row(tmp_path, "a.mkv", depth="a.mkv")

    def load(ms):
        loaders = {"first": LoadVideo(color="gray"), "depth": LoadVideo(color="gray")}
        return LoadStreams(loaders, offsets={"depth": ms / 1000})

    assert len(records_of(database, load(late))) == frames
    with pytest.raises(LoadError, match=r"stream 'depth'.*out of step: it covers"):
        records_of(database, load(late + 120))


def test_a_clip_with_sound_spans_no_hole_in_the_leader(tmp_path):
    write_capture(tmp_path / "a.mkv", without(steady(25, 1000), 240, 400), packets(1000))
    clips = records_of(one_row(tmp_path, "a.mkv"), with_sound(clip_length=4))
    assert [seen_at(clip["color"])[0] for clip in clips] == [0, 480, 640, 800]


@pytest.mark.parametrize("times", [steady(15, 2400), np.append(steady(25, 800), steady(10, 3000, 800))], ids=len)
def test_sound_beside_another_or_an_uneven_rate_needs_an_fps(tmp_path, times):
    write_capture(tmp_path / "color0.mkv", steady(25, 400), packets(400))
    write_capture(tmp_path / "color1.mkv", times, packets(times[-1] + 100))
    database = ManifestDatabase.from_rows(rows_of(2), tmp_path)
    with pytest.raises(LoadError, match=r"'sound' of 'color1'.*Give the leader an fps"):
        records_of(database, with_sound(clip_length=5))
    clips = records_of(database, with_sound(clip_length=5, fps=20))[1:]
    assert np.allclose(heard_at([clip["sound"] for clip in clips]).ravel(), np.arange(2000 * len(clips)) / 8, atol=0.01)
    assert all(abs(seen_at(clip["color"])[0] - heard_at(clip["sound"])[0]) <= 50 for clip in clips)


@pytest.mark.parametrize("packet_ms", [19, 21])
def test_sound_whose_true_rate_is_not_the_stated_one_stays_in_step(tmp_path, packet_ms):
    write_capture(tmp_path / "a.mkv", steady(25, 4000), np.arange(0, 4200, packet_ms))
    clips = records_of(one_row(tmp_path, "a.mkv"), with_sound(clip_length=25))
    assert np.allclose([heard_at(clip["sound"][0]) for clip in clips], [0, 1000, 2000, 3000], atol=20)


@pytest.mark.parametrize("step", [1, 2])
def test_the_sound_of_a_short_video_repeats_with_its_frames(tmp_path, step):
    write_capture(tmp_path / "a.mkv", steady(25, 200), packets(200))
    (clip,) = records_of(one_row(tmp_path, "a.mkv"), with_sound(clip_length=12, clip_step=step))
    assert np.allclose(heard_at(clip["sound"][:: step * RATE // 25]), seen_at(clip["color"]))


def test_sound_may_have_seconds_of_its_own(captures):
    load = with_sound(LoadAudio(seconds=0.5), selection_style="random", max_number_of_frames=4)
    gen = generator(captures, load, shuffle="uniform")
    records = [data for _ in range(3) for data, _, _ in gen()]
    assert len(records) == 3 * 3 * 4 and {data["sound"].shape for data in records} == {(RATE // 2,)}
    assert all(abs(heard_at(data["sound"][0]) - seen_at(data["color"])) <= 21 for data in records)


@pytest.mark.parametrize(
    ("colors", "others", "name", "expected"),
    [
        (range(12), range(12), "d_{:03}_cam2.png".format, range(12)),
        (but(20, 15), but(20, 5), lambda number: f"{number:04}_{170003 + 33 * number}.png", but(20, 5, 15)),
        (range(2, 14), range(2, 15), "{}.png".format, range(2, 14)),
        (range(0, 30, 10), range(30), "{}.png".format, range(0, 30, 10)),
        (range(1, 120, 10), [1, *range(21, 120, 10)], "{}.png".format, [1, *range(21, 120, 10)]),
    ],
)
@pytest.mark.parametrize("leader", [{}, {"selection_style": "random"}], ids=len)
def test_folders_of_frames_go_by_their_numbers(tmp_path, colors, others, name, expected, leader):
    write_frames(tmp_path / "color", colors)
    write_frames(tmp_path / "other", others, name)
    records = records_of(one_row(tmp_path, "color", other="other"), beside(LoadVideo(), **leader), cache=tmp_path / "c")
    assert [(seen_at(data["color"]), seen_at(data["other"])) for data in records] == [(n, n) for n in expected]


def test_an_array_a_folder_and_a_still_stand_beside_a_video(tmp_path):
    write_video(tmp_path / "color.mp4", 8)
    write_frames(tmp_path / "masks", range(8))
    np.save(tmp_path / "depth.npy", np.arange(9, dtype=np.uint16)[:, None, None].repeat(5, 1).repeat(6, 2))
    loaders = {"color": LoadVideo(clip_length=4), "id": LoadImage(), "mask": LoadVideo(), "depth": LoadVideo()}
    load = LoadStreams(loaders, paths={"id": "photo", "mask": "mask", "depth": "depth"})
    clips = records_of(one_row(tmp_path, "color.mp4", photo="masks/7.png", mask="masks", depth="depth.npy"), load)
    assert [[seen_at(part).tolist() for part in clip.values()] for clip in clips] == [
        [frames, 7, frames, frames] for frames in ([0, 1, 2, 3], [4, 5, 6, 7])
    ]


def test_stored_frames_go_by_their_names_also_from_a_cache(tmp_path):
    for name, numbers in (("color", range(0, 120, 10)), ("other", [5, *range(10, 130, 10)])):
        with h5py.File(tmp_path / f"{name}.hdf5", "w") as file:
            file.update({f"Frame_{number}/array": picture(number).transpose(2, 0, 1) for number in numbers})
    database, load = one_row(tmp_path, "color.hdf5", other="other.hdf5"), beside(LoadVideo(), selection_style="random")
    for cache in (None, tmp_path / "cache", tmp_path / "cache"):
        records = generator(database, load, cache=cache, record_to_target=lambda one: int(one.frames))()
        found = [(seen_at(data["color"]), seen_at(data["other"]), frame) for data, frame, _ in records]
        assert found == [(number,) * 3 for number in range(10, 120, 10)]


@pytest.mark.parametrize("color", ["color", "color.mp4"])
def test_a_missing_frame_that_no_name_locates_is_an_error(tmp_path, color):
    write_video(tmp_path / "color.mp4", 12)
    write_frames(tmp_path / "color", range(12))
    write_frames(tmp_path / "other", [*range(5), *range(6, 12)], lambda number: f"{500 + 33 * number}.png")
    with pytest.raises(LoadError, match=r"'other'.*11 frames .* the leader has 12"):
        records_of(one_row(tmp_path, color, other="other"), beside(LoadVideo()))


@pytest.mark.parametrize("folder_leads", [False, True])
@pytest.mark.parametrize(("numbers", "first"), [(but(31, 5), 0), (range(30), 1), (but(30, 5), 1)], ids=str)
def test_a_folder_beside_a_video_goes_by_its_numbers(tmp_path, numbers, first, folder_leads):
    write_video(tmp_path / "a.mp4", 30)
    write_frames(tmp_path / "b", numbers, lambda number: f"{number + first}.png")
    leader, other = ("b", "a.mp4") if folder_leads else ("a.mp4", "b")
    records = records_of(one_row(tmp_path, leader, other=other), beside(LoadVideo()))
    assert [tuple(map(seen_at, data.values())) for data in records] == [(n, n) for n in numbers if n < 30]


@pytest.mark.parametrize("folder_leads", [False, True])
@pytest.mark.parametrize(
    ("partner", "names"),
    [
        ("folder", range(1, 13)),
        ("folder", range(1, 12)),
        ("folder", range(2, 13)),
        ("folder", range(24)),
        ("folder", range(500, 896, 33)),
        ("folder", "abcdefghijkl"),
        ("video.mp4", range(6)),
        ("video.mp4", range(1, 12)),
        ("video.mp4", range(500, 896, 33)),
        ("array.npy", range(6)),
    ],
    ids=str,
)
def test_numbers_that_leave_the_pairs_in_doubt_are_an_error(tmp_path, partner, names, folder_leads):
    write_video(tmp_path / "video.mp4", 12)
    write_frames(tmp_path / "folder", range(12))
    np.save(tmp_path / "array.npy", np.zeros((12, 8, 8), np.uint8))
    write_frames(tmp_path / "b", range(len(names)), lambda number: f"{names[number]}.png")
    leader, other = ("b", partner) if folder_leads else (partner, "b")
    with pytest.raises(LoadError, match=r"'other'.*out of step.*the same number"):
        records_of(one_row(tmp_path, leader, other=other), beside(LoadVideo()))


@pytest.mark.parametrize("lists_the_face", [True, False])
def test_a_rows_start_and_end_cut_the_sound_beside_a_still(tmp_path, lists_the_face):
    write_capture(tmp_path / "a.wav", sound=packets(3000))
    write_frames(tmp_path / "faces", [0])
    listed, other = ("face", "voice") if lists_the_face else ("voice", "face")
    names = {"face": "faces/0.png", "voice": "a.wav"}
    load = LoadStreams({"face": LoadImage(), "voice": LoadAudio()}, paths={other: "other"})
    for start, end in (0, 1), (1.5, 2):
        database = one_row(tmp_path, names[listed], other=names[other], start=start, end=end)
        (data,) = records_of(database, load, multiple=False, cache=tmp_path / "cache")
        assert np.allclose(heard_at(data["voice"]), np.arange(1000 * start, 1000 * end, 1000 / RATE), atol=0.01)


def test_a_row_that_lists_a_still_bounds_its_video_and_no_other_still(tmp_path):
    write_video(tmp_path / "a.mp4", 25)
    write_frames(tmp_path / "faces", [0])
    load = LoadStreams({"video": LoadVideo(), "id": LoadImage()}, paths={"video": "other"})
    records = records_of(one_row(tmp_path, "faces/0.png", other="a.mp4", start=0.2, end=0.4), load)
    assert [seen_at(data["video"]) for data in records] == list(range(5, 10))
    dated = one_row(tmp_path, "faces/0.png", other="a.mp4", start="May", end="June")
    assert len(records_of(dated, LoadStreams({"a": LoadImage(), "b": LoadImage()}), multiple=False)) == 1
    with pytest.raises(LoadError, match=r"'May', is no time.*rename"):
        records_of(dated, load)


@pytest.mark.parametrize("offset", [0, -0.2])
def test_sound_of_its_own_seconds_stays_within_the_row(root, offset):
    load = LoadStreams({"color": LoadVideo(), "sound": LoadAudio(seconds=0.4)}, offsets={"sound": offset})
    records = records_of(one_row(root, "color2.mkv", start=0.2, end=0.8), load)
    assert [seen_at(data["color"]) for data in records] == list(range(200, 401, 40))
    assert 799 < heard_at(records[-1]["sound"][-1]) + 1000 * offset < 800
    for end, multiple in itertools.product([0.4, 0.59], [True, False]):
        with pytest.raises(LoadError, match=r"yields a record|does not last 0.4 s"):
            records_of(one_row(root, "color2.mkv", start=0.2, end=end), load, multiple)


def test_a_rows_last_frame_keeps_its_sound(root):
    (clip,) = records_of(one_row(root, "color2.mkv", start=0.01, end=0.41), with_sound(clip_length=10))
    assert np.allclose(heard_at(clip["sound"]), np.arange(40, 440, 1000 / RATE))


@pytest.mark.parametrize("leader", [{}, {"random_clips": 2}], ids=len)
@pytest.mark.parametrize("other", [LoadVideo(), LoadAudio()], ids=["video", "sound"])
@pytest.mark.parametrize("length", [200, 800])
def test_a_short_follower_never_makes_a_clip_repeat(tmp_path, length, other, leader):
    write_capture(tmp_path / "a.mkv", steady(25, length))
    write_capture(tmp_path / "b.mkv", steady(25, 80), packets(80))
    with pytest.raises(LoadError, match=r"'other'.*only 2 frames.*short='skip'"):
        records_of(one_row(tmp_path, "a.mkv", other="b.mkv"), beside(other, clip_length=8, **leader))


def test_a_still_that_is_read_as_a_video_stands_only_beside_another(tmp_path):
    write_video(tmp_path / "a.mp4", 5)
    write_frames(tmp_path / "b", [0])
    for leader, other in itertools.permutations(["a.mp4", "b/0.png"]):
        with pytest.raises(LoadError, match=r"'other'.*single picture.*LoadImage"):
            records_of(one_row(tmp_path, leader, other=other), beside(LoadVideo()))
    for other in "b", "b/0.png":
        assert len(records_of(one_row(tmp_path, "b/0.png", other=other), beside(LoadVideo()))) == 1


@pytest.mark.parametrize(("kind", "loader"), [("video", LoadVideo()), ("audio", LoadAudio())], ids=["video", "sound"])
def test_two_streams_cannot_come_from_a_file_of_several_tracks(root, tmp_path, kind, loader):
    with av.open(root / "color0.mkv") as source, av.open(tmp_path / "two.mkv", "w") as both:
        copies = [[both.add_stream_from_template(track) for _ in range(2)] for track in source.streams]
        for copy in range(2):
            with av.open(root / "color0.mkv") as again:
                for packet in filter(lambda packet: packet.size, again.demux()):
                    packet.stream = copies[packet.stream.index][copy]
                    both.mux(packet)
    load = LoadStreams({"color": LoadVideo(), "a": loader, "b": loader})
    with pytest.raises(LoadError, match=rf"2 {kind} tracks.*a file of its own"):
        records_of(one_row(tmp_path, "two.mkv"), load)
    assert len(records_of(one_row(root, "color0.mkv"), load)) == 25
    assert len(records_of(one_row(tmp_path, "two.mkv"), with_sound())) == 25


@pytest.mark.parametrize("kind", [LoadImage, LoadVideo])
@pytest.mark.parametrize(
    "places",
    [{"eyes": ((52, 38), (52, 74))}, {"landmarks": {"reye": (52, 38), "leye": (52, 74)}}],
    ids=["eyes", "landmarks"],
)
def test_one_aligning_crop_shows_the_same_at_each_size(tmp_path, kind, places):
    ramp = 100 * np.indices((200, 200), np.uint16).sum(axis=0, dtype=np.uint16)
    Image.fromarray(ramp).save(tmp_path / "a.png")
    Image.fromarray(ramp[::2]).save(tmp_path / "squeezed.png")
    eyes = {"reye": [80, 75], "leye": [80, 125]}
    write_json(tmp_path / "a.json", eyes if kind is LoadImage else {0: eyes})
    loaders = {name: kind(size, crop=AnnotationCrop(**places), color="gray") for name, size in (("a", 112), ("b", 56))}
    load = LoadStreams(loaders, paths={"b": "other"})
    (data,) = records_of(one_row(tmp_path, "a.png", other="a.png"), load, multiple=False)
    assert np.abs(data["a"].reshape(56, 2, 56, 2).mean(axis=(1, 3)) - data["b"]).max() < 20
    with pytest.raises(LoadError, match="same proportions"):
        records_of(one_row(tmp_path, "a.png", other="squeezed.png"), load, multiple=False)


@pytest.mark.parametrize("options", [{"eyes": ((5, 3), (5, 7))}, {"landmarks": "arcface"}, {"keep_aspect": True}])
def test_one_crop_for_sizes_of_other_proportions_is_refused(options):
    crop = AnnotationCrop(**options)
    with pytest.raises(ValueError, match="same proportions"):
        LoadStreams({"a": LoadImage(112, crop=crop), "b": LoadImage((56, 112), crop=crop)})


def marked(shape, top, left, height, width):
    pixels = np.zeros((*shape, 3), np.uint8)
    pixels[top : top + height, left : left + width] = 255
    return pixels


@pytest.mark.parametrize("per", ["frame", "clip"])
def test_annotations_are_the_leaders_and_are_scaled(tmp_path, per):
    """The face moves, and the other stream has half the rate, half the height and a quarter of the width."""
    write_video(tmp_path / "a.mkv", [marked((64, 128), 8, 16 + 16 * (n // 2), 32, 48) for n in range(8)], "ffv1")
    small = [marked((32, 32), 4, 4 + 4 * n, 16, 12) for n in range(4)]
    write_video(tmp_path / "b.mkv", small, "ffv1", times=range(0, 8, 2))
    write_json(tmp_path / "a.json", {n: box(8, 16 + 16 * (n // 2), 32, 48) for n in range(8) if n not in (2, 3)})
    crop = AnnotationCrop(per=per)
    load = beside(LoadVideo(crop=crop), crop=crop, clip_length=2)
    clips = records_of(one_row(tmp_path, "a.mkv", other="b.mkv"), load)
    assert [(clip["color"].shape, clip["other"].shape) for clip in clips] == [((2, 3, 32, 48), (2, 3, 16, 12))] * 3
    assert min(part.min() for clip in clips for part in clip.values()) > 250


def test_stills_are_one_record_and_share_the_leaders_annotations(tmp_path):
    Image.fromarray(marked((64, 128), 8, 16, 32, 48)).save(tmp_path / "a.png")
    Image.fromarray(marked((32, 32), 4, 4, 16, 12)[..., 0].astype(np.uint16) * 4).save(tmp_path / "b.png")
    write_capture(tmp_path / "c.wav", sound=packets(100))
    write_json(tmp_path / "a.json", box(8, 16, 32, 48))
    crop, database = AnnotationCrop(), one_row(tmp_path, "a.png", depth="b.png", voice="c.wav")
    loaders = {"color": LoadImage(crop=crop), "depth": LoadImage(crop=crop), "voice": LoadAudio()}
    load = LoadStreams(loaders, paths={"depth": "depth", "voice": "voice"})
    for cache in (None, tmp_path / "cache", tmp_path / "cache"):
        (data,) = records_of(database, load, multiple=False, cache=cache)
        assert [part.shape for part in data.values()] == [(3, 32, 48), (16, 12), (800,)]
        assert (data["color"] == 255).all() and (data["depth"] == 1020).all()
    with pytest.raises(LoadError, match="multiple_samples=False"):
        records_of(database, load)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"depth": "gone.mkv"}, r"the stream 'depth' \(.*gone\.mkv\) of 'color0'.*there is no file"),
        ({"depth": ""}, r"the stream 'depth' of 'color0'.*the attribute 'depth' is empty"),
        ({"deep": "depth0.mkv"}, r"the stream 'depth' of 'color0'.*no attribute 'depth' \(it has .*deep"),
        ({"path": "depth0.mkv", "depth": "depth0.mkv"}, r"the stream 'sound' of 'depth0' \(.*depth0\.mkv\).*no sound"),
    ],
)
def test_an_error_names_the_stream_and_its_file(root, tmp_path, cells, message):
    for cache in (None, tmp_path):
        with pytest.raises(LoadError, match=message):
            records_of(one_row(root, **{"path": "color0.mkv"} | cells), all_three(), cache=cache)


def test_skipping_leaves_out_whole_records_and_closes_the_files(root, tmp_path):
    shutil.copytree(root, tmp_path, dirs_exist_ok=True)
    write_capture(tmp_path / "other.mp4", steady(25, 1000))
    damage_frame(tmp_path / "other.mp4", 9)
    rows = [{"path": f"color{n}.mkv", "subject_id": "s", "other": name} for n, name in enumerate(["other.mp4", "gone"])]
    database, open_files = ManifestDatabase.from_rows(rows, tmp_path), len(os.listdir("/dev/fd"))
    with pytest.raises(LoadError, match=r"the stream 'other' \(.*other\.mp4\)"):
        records_of(database, beside(LoadVideo()))
    pairs = [tuple(map(shown, data.values())) for data in records_of(database, beside(LoadVideo()), on_error="skip")]
    assert 16 <= len(pairs) < 25 and all(color == other for color, other in pairs)
    assert len(os.listdir("/dev/fd")) <= open_files


def test_a_shuffle_counts_the_descriptors_of_all_streams(root, monkeypatch):
    monkeypatch.setattr("bob.bio.generator._base.descriptors.descriptor_limit", lambda: 32)
    database, before = ManifestDatabase.from_rows(rows_of(1) * 30, root, allow_repeats=True), len(os.listdir("/dev/fd"))
    gen = generator(database, all_three(size=384), shuffle=True, threads=1, memory=700 << 20)
    assert 6 <= max(len(os.listdir("/dev/fd")) - before for _ in itertools.islice(gen(), 100)) <= 20


@pytest.mark.parametrize(
    ("loaders", "options", "message"),
    [
        ([LoadVideo()], {}, "a dict of loaders"),
        ({"a": LoadVideo(), "b": lambda database, file: 0}, {}, "'b' has the loader"),
        ({"a": LoadVideo()}, {"paths": {"b": "depth"}}, r"names from \['a'\]"),
        ({"a": LoadVideo(), "b": LoadAudio()}, {"offsets": {"b": float("nan")}}, "number of seconds"),
        ({"a": LoadVideo(), "b": LoadAudio()}, {"offsets": {"a": 1}}, "'a' leads"),
        ({"a": LoadAudio(), "b": LoadVideo()}, {}, "pictures first"),
        ({"a": LoadImage(), "b": LoadVideo()}, {}, "cannot lead the video"),
        ({"a": LoadVideo(), "b": LoadVideo(clip_length=4)}, {}, "clip_length of its own"),
        ({"a": LoadVideo(), "b": LoadAudio(seconds=1, random_windows=2)}, {}, "random_windows of its own"),
        ({"a": LoadVideo(), "b": LoadImage(crop=AnnotationCrop())}, {}, "cannot crop the still"),
    ],
)
def test_options_that_cannot_be_followed_are_refused(loaders, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LoadStreams(loaders, **options)
