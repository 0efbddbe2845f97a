"""`bob-generator demo`."""

import contextlib
import tempfile
from pathlib import Path

from .arguments import arguments_of
from .drawn_faces import draw_database
from .inspection import run_inspection
from .plumbing import say

_CONFIG = """\
from pathlib import Path

from bob.bio.generator import AnnotationCrop, LabelMap, LoadVideo, ManifestDatabase

here = Path({folder!r})
database = ManifestDatabase(here / "manifest.csv", root=here / "videos", annotations=here / "annotations")
biofiles = database.objects()
load_data = LoadVideo(size=(112, 112), crop=AnnotationCrop(margin=0.1))
biofile_to_label = LabelMap.fit(biofiles)
multiple_samples = True
shuffle = True
"""


def run_demo(folder: Path | None, preview: Path | None) -> None:
    if folder is not None and folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty. Give the demo a new folder.")
    with tempfile.TemporaryDirectory() if folder is None else contextlib.nullcontext(folder) as place:
        say("Drawing a video database, and streaming its faces at 112 by 112.", "")
        draw_database(Path(place))
        config = Path(place, "config.py")
        config.write_text(_CONFIG.format(folder=str(config.parent.resolve())), encoding="utf-8")
        say(*run_inspection(arguments_of([str(config)]).generator, as_json=False, preview=preview))
    if folder is None:
        say("", "'bob-generator demo FOLDER' keeps the database. 'bob-generator inspect FOLDER' reports on your own.")
    else:
        say("", f"The database is in {folder}, and {config} describes it.")
