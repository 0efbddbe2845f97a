"""Videos in which two people of the ORL database walk past each other."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def crossing(samples, subjects, frames=40, sizes=(1.15, 0.95), first_in_front=False, rise=0):
    """The frames, and for each frame the (y, x) centres of both heads. The first person starts at the left."""
    heads = []
    for subject, size in zip(subjects, sizes, strict=True):
        head = Image.open(samples / f"orl/s{subject}/1.pgm").convert("RGB")
        head = head.resize((round(92 * size), round(112 * size)), Image.Resampling.BICUBIC)
        mask = Image.new("L", head.size)
        ImageDraw.Draw(mask).ellipse((2, 2, head.width - 3, head.height - 3), 255)
        heads.append((head, mask.filter(ImageFilter.GaussianBlur(1))))
    pictures, centres = [], []
    for share in np.linspace(0, 1, frames):
        centres.append([(80, 64 + 192 * share), (80 + rise, 256 - 192 * share)])
        picture = Image.new("RGB", (320, 160), (70, 90, 110))
        for person in (1, 0) if first_in_front else (0, 1):
            (head, mask), (y, x) = heads[person], centres[-1][person]
            picture.paste(head, (round(x - head.width / 2), round(y - head.height / 2)), mask)
        pictures.append(np.array(picture))
    return pictures, np.array(centres)
