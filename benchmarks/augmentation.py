"""The augmentation that every contender runs: a random crop, a flip and a gain, in OpenCV."""

import cv2
import numpy as np

_CROP_LENGTH = 96

# Each contender already has a worker for each core, so OpenCV's own threads would only get in the way.
cv2.setNumThreads(1)


def augment(image: np.ndarray) -> np.ndarray:
    """Draws from NumPy's global generator."""
    return _augmented(image, *np.random.random(4).tolist())


def augment_with(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _augmented(image, *rng.random(4).tolist())


def _augmented(image: np.ndarray, down: float, across: float, flip: float, gain: float) -> np.ndarray:
    """The image has its channels last, and each draw is from 0 to 1."""
    height, width, _ = image.shape
    top, left = int(down * (height - _CROP_LENGTH + 1)), int(across * (width - _CROP_LENGTH + 1))
    image = cv2.resize(image[top : top + _CROP_LENGTH, left : left + _CROP_LENGTH], (width, height))
    if flip < 0.5:
        image = cv2.flip(image, 1)
    return cv2.convertScaleAbs(image, alpha=0.8 + 0.4 * gain)
