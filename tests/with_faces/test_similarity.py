"""Five-point crops against scikit-image, which is what InsightFace aligns with."""

import cv2
import numpy as np
import pytest
from media import write_video
from PIL import Image
from skimage.filters import gaussian
from skimage.transform import SimilarityTransform, warp

from bob.bio.generator import AnnotationCrop, LoadImage, LoadVideo

NAMES = "reye", "leye", "nose", "mouthright", "mouthleft"
#: As (x, y), which is scikit-image's order.
TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


def aligned(path, points, side):
    annotation = dict(zip(NAMES, points[:, ::-1], strict=True))
    crop = AnnotationCrop(landmarks="arcface", read_annotations=lambda file: annotation)
    if path.suffix == ".mp4":
        return LoadVideo(side, crop=crop, layout="HWC")(None, path)[0]
    return LoadImage(side, crop=crop, layout="HWC")(None, path)


@pytest.mark.parametrize("seed", range(10))
def test_every_pixel_comes_from_where_scikit_image_takes_it(tmp_path, seed):
    """Each pixel of the picture holds its own place, so the crop shows where it was sampled."""
    random = np.random.default_rng(seed)
    side = int(random.choice([64, 112, 224]))
    pose = SimilarityTransform(scale=random.uniform(0.4, 4), rotation=random.uniform(-1, 1), translation=(401, 377))
    points = pose(TEMPLATE - 56 + random.normal(0, 3, (5, 2)))  # No similarity fits these exactly.
    rows, columns = np.mgrid[:760, :800]
    np.save(tmp_path / "places.npy", np.stack([columns, rows, rows]).astype(np.float32))
    sampled = aligned(tmp_path / "places.npy", points, side)[..., :2].reshape(-1, 2)
    reference = SimilarityTransform.from_estimate(points, TEMPLATE * side / 112)
    assert np.abs(reference(sampled) - np.indices((side, side))[::-1].reshape(2, -1).T).max() < 0.15


@pytest.mark.parametrize("name", ["face.png", "face.mp4"])
@pytest.mark.parametrize("side", [112, 336])
def test_a_real_face_is_nearer_to_scikit_images_than_half_a_pixel_beside_it(samples, tmp_path, name, side):
    face = np.array(Image.open(samples / "images/face.jpg"))[:530]
    write_video(tmp_path / "face.mp4", [face], options={"qp": "0", "preset": "ultrafast"})
    Image.fromarray(face).save(tmp_path / "face.png")
    points = np.array([(131, 176), (222, 170), (178, 232), (137, 268), (224, 263)], float)
    ours = aligned(tmp_path / name, points, side).astype(float)

    def difference(shift):
        reference = SimilarityTransform.from_estimate(points, TEMPLATE * side / 112 + shift)
        # scikit-image's warp would alias. This blur is the one that its resize applies.
        smooth = gaussian(face, max(0, (1 / reference.scale - 1) / 2), channel_axis=2, preserve_range=True)
        theirs = warp(smooth, reference.inverse, output_shape=(side, side), mode="edge", preserve_range=True)
        return (ours - theirs).mean(axis=2).std()

    assert difference(0) < 3
    assert all(difference(0) < difference(shift) for shift in [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])


def test_a_black_border_is_opencvs(tmp_path):
    pixels = np.random.default_rng(0).integers(200, 220, (60, 50, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "small.png")
    pose = SimilarityTransform(scale=0.8, rotation=0.3, translation=(25, 30))
    annotation = dict(zip(NAMES, pose(TEMPLATE - 56)[:, ::-1], strict=True))
    crop = AnnotationCrop(landmarks="arcface", border="black", read_annotations=lambda file: annotation)
    ours = LoadImage(112, crop=crop, layout="HWC")(None, tmp_path / "small.png")
    matrix = SimilarityTransform.from_estimate(pose(TEMPLATE - 56), TEMPLATE).params[:2]
    theirs = cv2.warpAffine(pixels, matrix, (112, 112), borderValue=0)
    assert 0.3 < (theirs == 0).mean() < 0.9 and np.abs(ours - theirs.astype(int)).max() < 10
