"""The other files of a capture, which lie below the same root as the file that the database lists."""

import collections
import functools
import os
import posixpath
import re
import unicodedata
import weakref
from collections.abc import Callable, Iterable

from .._base.errors import Unreadable
from .._base.kinds import kind_of, split_extension
from .._storage.blob import Blob, FileBlob, FrameFolder
from .._storage.trees import Archive, RemoteTree, archive_in
from .._storage.urls import Url
from .domains import unwrapped
from .entries import DatabaseRoot, Entry
from .frame_folders import with_frame_folders
from .layout import Found
from .listing import is_visible, members_by_name
from .origin import Item, Origin
from .segments import Segment, has_time

# For each database, what turns a path into its blob.
_finders: weakref.WeakKeyDictionary[DatabaseRoot, Callable[[str], Blob]] = weakref.WeakKeyDictionary()


class _Sibling(Item):
    __slots__ = ("_segment",)

    def __init__(self, item: Item, origin: Origin, segment: Segment | None) -> None:
        super().__init__(item.database, item.biofile, item.number, item.stats)
        self._origin, self._segment, self.memo, self.draw = origin, segment, item.memo, item.draw

    @property
    def segment(self) -> Segment | None:
        return self._segment


def row_segment(item: Item) -> Segment | None:
    """The row's start and end. They bound a capture's video or sound, even where the row lists a still image."""
    file = unwrapped(item.biofile)
    if type(file) is not Entry or has_time(file.make_path()) or not {"start", "end"} & set(file._root.columns):
        return item.segment
    try:
        return Segment.of_cells(file.start, file.end)
    except (AttributeError, ValueError) as error:
        remedy = "Give both a start and an end, in seconds. If those columns mean something else, rename them."
        raise Unreadable(str(error).partition(". ")[0].rstrip("."), remedy) from None


def sibling(item: Item, path: str | None, segment: Segment | None) -> Item:
    """`item`, but with the data at `path`, which may be a folder of frames. Its key and attributes stay."""
    if path is None:
        origin = item.origin
        if origin.stored or origin.kind or not os.path.isdir(origin.path or ""):
            return _Sibling(item, origin, segment)
        return _Sibling(item, origin._replace(stored=_on_disk(item.path())), segment)
    blob = _blob_at(item, path.replace("\\", "/"))
    stored = None if isinstance(blob, FileBlob) else blob
    return _Sibling(item, Origin(str(blob), direct=True, from_bob=item.origin.from_bob, stored=stored), segment)


def _blob_at(item: Item, path: str) -> Blob:
    file = unwrapped(item.biofile)
    if type(file) is not Entry:
        return _on_disk(os.path.join(getattr(item.database, "original_directory", None) or "", path))
    if (find := _finders.get(file._root)) is None:
        find = _finders[file._root] = _finder(file._root.folder)
    return find(path)


def _finder(root: str) -> Callable[[str], Blob]:
    """It goes by the root's name alone, because an entry that was pickled for a worker has left its table behind."""
    if (found := archive_in(root)) is not None:
        archive, folders = Archive(found[0]), collections.defaultdict[str, dict[str, int]](dict)
        for path, member in members_by_name(archive, found[1]).items():
            folder, name = posixpath.split(unicodedata.normalize("NFC", path))
            folders[folder][name] = member
        return functools.partial(_in_archive, archive, root, folders)
    if isinstance(root, Url):
        return functools.partial(_on_server, RemoteTree(root, []))
    return lambda path: _on_disk(os.path.join(root, path))


def _on_server(tree: RemoteTree, path: str) -> Blob:
    if re.match(r"/|\.\.(/|$)|[\w+.:-]+:/", name := posixpath.normpath(path)):
        raise Unreadable(f"its path does not lie below {tree.name}", "List each path from the database's root.")
    return tree.blob_named(name)


def _on_disk(path: str) -> Blob:
    if not os.path.isdir(path):
        return FileBlob(path)
    return _frame_folder(path, os.listdir(path), lambda name: FileBlob(os.path.join(path, name)))


def _in_archive(archive: Archive, root: str, folders: dict[str, dict[str, int]], path: str) -> Blob:
    """`folders` has the members below `root`, by their folder and their name in it."""
    if os.path.isabs(path):
        return _on_disk(path)
    path = unicodedata.normalize("NFC", posixpath.normpath(path))
    if frames := folders.get(path):
        return _frame_folder(f"{root}/{path}", frames, lambda name: archive.blob(frames[name]))
    folder, name = posixpath.split(path)
    if name not in folders.get(folder, ()):
        raise Unreadable(f"there is no file {path} in {root}", "Check the path, which starts at the database's root.")
    return archive.blob(folders[folder][name])


def _frame_folder(folder: str, names: Iterable[str], blob_of: Callable[[str], Blob]) -> FrameFolder:
    images = sorted(name for name in names if is_visible(name) and kind_of(name) == "image")
    if not images:
        raise Unreadable(f"the folder {folder} holds no image", "Give the path of a file, or of a folder of frames.")
    found = [Found(*split_extension(f"{folder}/{name}"), (number,)) for number, name in enumerate(images)]
    try:
        (video,) = with_frame_folders(found)
    except ValueError as error:  # Its remedies are options of a `FolderDatabase`.
        raise Unreadable(str(error).partition(". ")[0], "Keep each stream's frames in a folder of their own.") from None
    return FrameFolder(folder, [blob_of(images[number]) for number in video.members])
