"""The classic contract, and the plain options."""

import decimal
import itertools
import logging
import pickle
import signal
import subprocess
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from media import LENGTHS, everything, make_images
from streams import counting, exact, frames_of, python_command, resources, run, seen, unbatched

from bob.bio.generator import BioGenerator, BioGeneratorError, LoadError, ShapeError


class File:
    def __init__(self, number):
        self.number = number

    def make_path(self, directory, extension):
        return f"{directory}é/{self.number}{extension}"


def classic(load=lambda database, file: np.full(2, file.number), count=4, cls=BioGenerator, **options):
    return cls(None, (File(number) for number in range(count)), load, **options)


def test_records_keys_labels_and_epochs(caplog):
    data = [np.zeros(2) for _ in range(3)]
    with caplog.at_level(logging.INFO):
        gen = classic(lambda database, file: data[file.number], 3)
        assert (len(gen), gen.epoch, gen.num_records()) == (3, 0, 3)
        for number, record in enumerate(gen()):
            assert type(record) is tuple and record[0] is data[number]
            assert record[1:] == (-1, f"é/{number}".encode())
    assert [message.split()[0] for message in caplog.messages] == ["Initializing", "Elapsed"]
    next(gen())
    assert gen.epoch == 1
    gen.epoch = 7
    assert len(list(gen)) == 3
    assert gen.epoch == 8


def test_nothing_is_loaded_before_it_is_asked_for():
    loads = []
    gen = classic(
        lambda database, file: loads.append(threading.current_thread()) or [1.0], biofile_to_label=lambda f: 3
    )
    assert (next(gen.labels), next(gen.keys), len(loads)) == (3, "é/0".encode(), 1)
    records = gen()
    assert next(records)[0] == next(records)[0] == [1.0]
    assert loads == [threading.current_thread()] * 3


def test_attributes_are_read_anew():
    gen = classic()
    gen.biofiles.reverse()
    gen.biofile_to_label = lambda file: file.number * 10
    assert [(data[0], label) for data, label, _ in gen()] == [(3, 30), (2, 20), (1, 10), (0, 0)]
    gen.database, gen.load_data, gen.multiple_samples = 5, lambda database, file: [database] * (file.number + 1), True
    assert [data for data, _, _ in gen()] == [5] * 10
    assert gen.num_records() == 10
    del gen.biofiles[0]
    assert gen.num_records() == 6


def test_the_callers_list_is_left_alone():
    files = [File(number) for number in range(9)]
    list(BioGenerator(None, files, lambda *_: 0, shuffle=True)())
    assert [file.number for file in files] == list(range(9))


def test_a_subclass_overrides_labels_and_keys_and_passes_keywords_on():
    class Named:
        def __init__(self, name):
            self.name = name

    class Own(BioGenerator, Named):
        labels = property(lambda self: itertools.count(len(self.name)))
        keys = property(lambda self: (b"k%d" % file.number for file in self.biofiles))

    gen = classic(cls=Own, name="ab", count=2)
    assert gen.lookup("k1")[0].number == 1
    assert [record[1:] for record in gen()] == [(2, b"k0"), (3, b"k1")]


def test_two_texts_never_become_one_label():
    with pytest.raises(ValueError, match=r"'007' and '7'.*both become 7.*LabelMap"):
        list(classic(biofile_to_label=lambda file: ["007", "008", "007", "7"][file.number]).labels)


@pytest.mark.parametrize("number", [float, np.float32, np.array, decimal.Decimal])
def test_no_label_loses_a_fraction(number):
    assert [label for _, label, _ in classic(biofile_to_label=lambda file: number(file.number))()] == [0, 1, 2, 3]
    with pytest.raises(ValueError, match=r"0\.5.*not a whole number"):
        next(classic(biofile_to_label=lambda file: number(0.5))())
    with pytest.raises(ValueError, match=r"'é/0' is 's1'.*LabelMap"):
        next(classic(biofile_to_label=lambda file: "s1")())


@pytest.mark.parametrize("wrap", [iter, lambda values: (value for value in values)])
def test_the_probe_loses_no_record_and_passes_over_empty_files(wrap):
    shared = [wrap([]), wrap([1, 2]), wrap([3])]
    gen = classic(lambda database, file: shared[file.number], 3, multiple_samples=True, on_error="skip")
    assert [data for data, _, _ in gen()] == [1, 2, 3]
    assert gen.skipped == ["é/0".encode()]


@pytest.mark.parametrize("options", [{"threads": 3}, {"shuffle": "uniform"}, {}])
def test_a_reused_buffer_is_copied(options):
    def load(database, file):
        buffer = np.zeros(1)
        for buffer[0] in range(file.number * 3, file.number * 3 + 3):
            yield buffer

    gen = classic(load, multiple_samples=True, **options)
    assert sorted(data[0] for data, _, _ in gen()) == list(range(12))
    assert sorted(next(gen.batches(12))[0].ravel()) == sorted(next(gen.batches(12, pad=0))[0]["data"].ravel())
    assert sorted(next(gen.batches(12))[0].ravel()) == list(range(12))


@pytest.mark.parametrize("read", [BioGenerator.__call__, lambda gen: gen.batches(4)], ids=["records", "batches"])
def test_a_pass_uses_up_its_epoch_by_going_beyond_its_first_batch(read):
    gen = counting([30], shuffle=True)
    for steps, epoch in ((0, 0), (1, 0), (2, 1), (1, 1), (5, 2), (None, 3)):
        list(itertools.islice(read(gen), steps))
        assert gen.epoch == epoch
    held = read(gen)
    next(held), next(held)
    assert gen.epoch == 3, "a running pass keeps its number"
    assert repr(list(read(gen))) == repr(list(read(counting_from(4))))
    held.close()
    assert gen.epoch == 5


def counting_from(epoch):
    gen = counting([30], shuffle=True)
    gen.set_epoch(epoch)
    return gen


def test_a_look_leaves_a_loaded_state_and_a_pass_uses_it_up():
    gen, resumed = counting_from(2), counting_from(0)
    list(itertools.islice(gen(), 7))
    resumed.load_state_dict(gen.state_dict())
    next(resumed.batches(4))
    assert len(list(resumed())) == 23
    resumed.set_epoch(2)
    assert len(list(resumed())) == 30


def test_an_option_cannot_be_assigned_but_a_subclass_may_use_its_name():
    with pytest.raises(AttributeError, match=r"BioGenerator\(\.\.\., seed="):
        counting([1]).seed = 3

    class Own(BioGenerator):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.transform = abs

    (own := counting([1], cls=Own)).transform = round
    assert own.transform is round


def test_batches(videos):
    gen = frames_of(videos)
    batches = list(gen.batches(32))
    assert [len(labels) for _, labels, _ in batches] == [32, 32, 31]
    assert batches[0][1].dtype == np.int64
    assert exact(unbatched(batches)) == exact(gen())
    assert len(list(gen.batches(32, drop_last=True))) == 2
    assert seen(unbatched(gen.batches(10**12))) == everything()
    assert gen.epoch == 4


def test_a_batch_grows_past_its_first_allocation(videos, monkeypatch):
    monkeypatch.setattr("bob.bio.generator._stream.batches._FIRST_BYTES", 30_000)
    assert seen(unbatched(frames_of(videos).batches(50))) == everything()


def test_nested_data():
    def load(database, file):
        parts = {"colour": np.full((file.number + 1, 2), file.number, np.uint8), "more": (1.5, np.ones(2), "a")}
        return dict(reversed(parts.items())) if file.number % 2 else parts

    data, _, _ = next(classic(load, shape={"colour": (None, 2), "more": ((), (2,), ())}).batches(3, pad=9))
    assert data["data"]["colour"][:, :, 0].tolist() == [[0, 9, 9], [1, 1, 9], [2, 2, 2]]
    assert data["length"]["colour"].tolist() == [1, 2, 3]
    assert data["data"]["more"][0].dtype == np.float32
    data, _, _ = next(classic(load, transform=lambda data, rng: {**data, "colour": data["colour"][0]}).batches(3))
    assert data["colour"].tolist() == [[0, 0], [1, 1], [2, 2]]
    assert data["more"][2].tolist() == [b"a"] * 3


@pytest.mark.parametrize("odd", [np.zeros(3, int), np.zeros(1, int), np.zeros(2, float), {"a": np.zeros(2, int)}])
def test_a_batch_refuses_what_differs(odd):
    gen = classic(lambda database, file: odd if file.number == 2 else np.zeros(2, int))
    assert len(list(gen())) == 4
    with pytest.raises(ShapeError, match=r"'é/2'.*'é/0'.*int64 \(2,\).*Give the loader a size"):
        next(gen.batches(4))


def test_a_declared_shape_must_fit():
    with pytest.raises(ShapeError, match=r"shape=\(None, 3\).*é/0.*\(2,\)"):
        classic(shape=(None, 3))


def test_a_transforms_rng(videos):
    def draws(epoch=0, **options):
        gen = frames_of(videos, transform=lambda data, rng: rng.random(), frame_keys=True, **options)
        gen.set_epoch(epoch)
        return {key: data for data, _, key in gen()}

    assert len({*draws().values(), *draws(epoch=1).values(), *draws(seed=1).values()}) == 3 * sum(LENGTHS)
    assert draws() == draws(shuffle=True) == draws(threads=1)
    with pytest.raises(TypeError, match=r"(?s)returned None.*v000"):
        frames_of(videos, transform=lambda data, rng: None)


def test_lookup(videos, tmp_path):
    gen = frames_of(videos, frame_keys=True)
    records = list(gen())
    assert records[24][2] == b"id0/v001_1"
    assert [gen.lookup(key) for *_, key in records] == [(videos.objects()[f], number) for f, number in everything()]
    assert frames_of(videos).lookup("id0/v001") == (videos.objects()[1], None)
    with pytest.raises(KeyError, match="nobody"):
        gen.lookup(b"nobody")
    make_images(tmp_path, 1, extension="jpg")
    gen = frames_of(make_images(tmp_path, 1), multiple_samples=False)
    assert [key for *_, key in gen()] == [b"id0/i000"] * 2
    with pytest.raises(BioGeneratorError, match=r"i000.jpg.*i000.png"):
        gen.lookup(b"id0/i000")


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_reaches_the_caller_in_its_turn(threads, caplog):
    def load(database, file):
        return 1 / (file.number - 70)

    before, taken = resources(), []
    with pytest.raises(LoadError, match=r"'é/70'.*ZeroDivisionError.*on_error='skip'") as caught:
        taken.extend(classic(load, 200, threads=threads)())
    assert len(taken) == 70
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert resources() == before
    gen = classic(load, 200, threads=threads, on_error="skip")
    assert len(list(gen())) == gen.num_records() == 199
    assert gen.skipped == ["é/70".encode()]
    assert "é/70" in caplog.text


def test_a_full_machine_is_no_reason_to_skip():
    def load(database, file):
        if file.number:
            raise MemoryError
        return 0

    with pytest.raises(MemoryError):
        list(classic(load, on_error="skip")())


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: classic(count=0), ValueError, "biofiles is empty.*query"),
        (lambda: BioGenerator(None, "faces/"), TypeError, "not a list of files"),
        (lambda: BioGenerator(None, [3]), TypeError, "neither make_path"),
        (lambda: BioGenerator(None, ["no.png"]), LoadError, "'no.png'.*there is no file.*directory and extension"),
        (lambda: BioGenerator(None, [SimpleNamespace(key="k", data=None)]), LoadError, "'k'.*None.*transformer"),
        (lambda: classic(lambda *_: None), LoadError, "'é/0'.*None"),
        (lambda: classic(lambda *_: object()), ShapeError, "'é/0'.*no array"),
        (lambda: classic(lambda *_: {"a": [1]}, multiple_samples=True), LoadError, "its data is a dict"),
        (lambda: classic(shufle=True), TypeError, "no option 'shufle'.*shuffle, seed"),
        (lambda: classic(shuffle="all"), ValueError, "'files', 'within', 'mixed', 'uniform', Balanced"),
        (lambda: classic(on_error="ignore"), ValueError, "'raise', 'skip'"),
        (lambda: classic(threads=0), ValueError, "threads=0"),
        (lambda: classic(threads=10**6), ValueError, "limit of 1024"),
        (lambda: classic(memory="1GB"), ValueError, "whole number of bytes"),
        (lambda: classic(shard=(0, 2)), TypeError, r"Shard\(rank"),
        (lambda: classic().batches(0), ValueError, "batch_size=0"),
        (lambda: classic().batches(2, pad=True), ValueError, "number to pad with"),
    ],
)
def test_bad_input(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("shuffle", [False, True, "uniform"])
def test_stopping_early_leaves_nothing_open(videos, shuffle):
    gen, before = frames_of(videos, shuffle=shuffle, threads=4, memory=1 << 23), resources()
    for _ in gen():
        assert resources()[0] > before[0]
        break
    assert resources() == before
    batches = gen.batches(4)
    next(batches)
    batches.close()
    assert resources() == before


def test_ctrl_c_leaves_nothing_open(videos):
    code = """
        import signal
        from streams import *
        from bob.bio.generator import FolderDatabase
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
        database = FolderDatabase(sys.argv[1])
        gen, before = BioGenerator(database, database.objects() * 500, None, None, True, threads=3), resources()
        try:
            for number, _ in enumerate(gen()):
                if number == 50:
                    print(flush=True)
        except KeyboardInterrupt:
            pass
        print(resources() == before, gen.epoch)
    """
    with subprocess.Popen(python_command(code, videos.original_directory), stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.stdout.read() == "True 1\n"


def test_a_program_may_end_in_the_middle_of_a_pass(videos):
    code = "from bob.bio.generator import *; p = BioGenerator(None, [sys.argv[1]] * 999, None, None, True, threads=3)()"
    path = videos.objects()[0].make_path(videos.original_directory)
    assert run(python_command(code + "; print(next(p)[1])", path)) == "-1\n"


def test_pickling_keeps_lambdas_and_the_position(videos):
    gen = frames_of(videos, transform=lambda data, rng: data[::-1], shuffle=True)
    gen.set_epoch(3)
    assert exact(pickle.loads(pickle.dumps(gen))()) == exact(gen())


def test_the_package_imports_no_framework():
    code = """
        import bob.bio.generator._cli.main
        assert not {"numpy", "av"} & set(sys.modules)
        from bob.bio.generator import *
        list(BioGenerator(None, ["a"], lambda *_: 1)())
        print({"torch", "tensorflow", "bob.bio.base", "dask"} & set(sys.modules))
    """
    assert run(python_command(code)) == "set()\n"


@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_a_missing_extra_is_named(framework):
    code = f"""
        class Absent:
            def find_spec(name, *_):
                if name == "{framework}":
                    raise ModuleNotFoundError(name=name)
        sys.meta_path.insert(0, Absent)
        try:
            import bob.bio.generator.{framework}
        except ImportError as error:
            print(error)
    """
    assert f"pip install '.[{framework}]'" in run(python_command(code))
