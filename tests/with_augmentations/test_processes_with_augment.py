"""An augmentation gives the same pixels in worker processes as on threads."""

import os
import sys
from pathlib import Path

import albumentations as A
import pytest
from in_processes import check_augments_alike, needs_proc
from streams import python_command, run

pytestmark = needs_proc


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_albumentations(videos, color):
    blur_or_noise = A.OneOf([A.GaussianBlur(), A.GaussNoise()], p=1)
    pipeline = A.Compose([A.RandomResizedCrop((16, 12)), A.HorizontalFlip(), A.ColorJitter(), blur_or_noise])
    check_augments_alike(videos, pipeline, color)


def test_torchvision(tmp_path):
    """It runs in a process of its own, for the reasons that test_torchvision.py gives."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, types\nname = 'torchvision._meta_registrations'\nsys.modules[name] = types.ModuleType(name)\n"
    )
    code = """
        from pathlib import Path
        from in_processes import check_augments_alike
        from media import make_videos
        from torchvision import transforms as v1
        from torchvision.transforms import v2

        videos = make_videos(Path(sys.argv[1]), [9, 14, 5])
        for T, color in ((v1, "rgb"), (v2, "gray")):
            steps = [T.RandomResizedCrop(12), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4), T.ToTensor()]
            check_augments_alike(videos, T.Compose([*steps, T.RandomErasing()]), color)
            print(color)
    """
    path = os.pathsep.join([str(tmp_path), str(Path(sys.prefix, "torchvision"))])
    assert run(python_command(code, tmp_path / "videos"), env={**os.environ, "PYTHONPATH": path}) == "rgb\ngray\n"
