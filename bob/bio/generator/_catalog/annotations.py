"""Where a file's annotations come from: a JSON file, a method of its database, or the sample itself."""

import os
from collections.abc import Callable
from typing import Any

from .._base.errors import Unreadable
from .._base.locks import ProcessLock
from .biofiles import attributes, is_attack_sample, key_of
from .domains import DomainFile, database_of, unwrapped
from .entries import (
    Database,
    Entry,
    annotation_file,
    annotation_name,
    annotation_stems,
    overrides_annotations,
    read_annotations,
)

_BOBS_TEXT = (
    "text files, such as bob.bio.base.utils.annotations.read_annotation_file(path, annotation_type) reads "
    "with the types 'eyecenter', 'named' and 'idiap'"
)
#: Formats in which data sets ship annotations, and which we do not read.
_OTHER_FORMATS = {
    ".txt": _BOBS_TEXT,
    ".pos": _BOBS_TEXT,
    ".face": "text files with a box on each line",
    ".faces": "text files with a box on each line",
    ".pts": "text files with a landmark on each line",
    ".csv": "CSV tables, which the csv module reads",
    ".xml": "XML files, which xml.etree reads",
    ".mat": "MATLAB files, which scipy.io.loadmat reads",
}
_BOBS_LAMBDA = "AnnotationsLoader.transform.<locals>.<lambda>"

# A user's method may read from one open table or archive, so threads call it one at a time.
_override_lock = ProcessLock()


def annotations_of(database: Any, biofile: Any) -> Any:
    database, biofile = database_of(biofile, database), unwrapped(biofile)
    if type(biofile) is Entry:
        return _of_entry(database, biofile)
    if hasattr(biofile, "make_path"):
        lookup = getattr(database, "annotations", None)
        if callable(lookup) and (found := lookup(biofile)) is not None:
            return found
        if not getattr(biofile, "annotation_directory", True):
            return None
    load = delayed_annotations(biofile)
    if load is not None and _reads_the_last_file(load):
        return _read_own_file(biofile, load)
    return getattr(biofile, "annotations", None)


def annotation_names(biofile: Any) -> tuple[str, ...]:
    """Where below a folder of annotations a file's own are looked for, without ``.json``. The first is preferred."""
    if type(biofile) is DomainFile:
        return tuple(f"{biofile.domain}/{name}" for name in annotation_names(unwrapped(biofile)))
    if type(biofile) is Entry:
        return _entry_names(biofile)
    name = os.fsdecode(key_of(biofile))
    if is_attack_sample(biofile) and isinstance(filename := attributes(biofile).get("filename"), str):
        # bob.pad.face goes by the file's name, and most of its databases drop the extension.
        present = getattr(delayed_annotations(biofile), "keywords", {}).get("file_name", "")
        name = filename if present.endswith(filename + ".json") else os.path.splitext(filename)[0]
    return (name.lstrip("/"),)


def _entry_names(entry: Entry) -> tuple[str, ...]:
    stem = annotation_name(entry)
    return (stem + entry._extension, stem) if entry._extension else (stem,)


def overriding_database(database: Any, entry: Entry) -> Database | None:
    """The database whose own `annotations` method answers for `entry`. A list may mix several databases' entries."""
    if entry._root.annotator is not None:
        return entry._root.annotator
    has_entry = isinstance(database, Database) and database.original_directory == entry._root.folder
    return database if has_entry and overrides_annotations(database) else None


def _of_entry(database: Any, entry: Entry) -> Any:
    if (overriding := overriding_database(database, entry)) is not None:
        with _override_lock:
            return overriding.annotations(entry)
    annotations = read_annotations(entry)
    if annotations is None and annotation_file(entry) is None:
        _refuse_other_formats(entry)
    return annotations


def _refuse_other_formats(entry: Entry) -> None:
    for stem in annotation_stems(entry):
        for extension, description in _OTHER_FORMATS.items():
            for path in (stem + extension, stem + extension.upper()):
                if os.path.isfile(path):
                    raise Unreadable(
                        f"there is no {stem}.json, only {path}. Annotations in {extension} files are {description}",
                        "Convert them to JSON, or read them with AnnotationCrop(read_annotations=), or in the "
                        "annotations(file) method of a subclass of the database.",
                    )


def delayed_annotations(sample: Any) -> Callable[[], Any] | None:
    """The function that a Bob sample calls at each access of its `annotations`."""
    return (getattr(sample, "_delayed_attributes", None) or {}).get("annotations")


def _reads_the_last_file(load: Any) -> bool:
    """Whether `load` comes from the `AnnotationsLoader` of bob.bio.base 8.1.1.

    That class makes a lambda for each sample in a loop. They all share the loop's variable `annotation_file`, so they
    all read the file of the last sample.
    """
    return (
        getattr(load, "__qualname__", None) == _BOBS_LAMBDA
        and load.__module__.startswith("bob.bio.base")
        and "annotation_file" in load.__code__.co_freevars
    )


def _read_own_file(sample: Any, load: Any) -> Any:
    """Read the file that the `AnnotationsLoader` behind `load` meant for this sample, with Bob's own reader."""
    loader = load.__closure__[load.__code__.co_freevars.index("self")].cell_contents
    path = os.path.join(loader.annotation_directory, sample.key + loader.annotation_extension)
    is_in_archive = ":" in path
    if not (is_in_archive or os.path.exists(path)):
        raise Unreadable(
            f"it has no annotation file {path}",
            "Check the AnnotationsLoader's directory and extension, and that no later step changes the sample's key.",
        )
    return load.__globals__["read_annotation_file"](path, loader.annotation_type)
