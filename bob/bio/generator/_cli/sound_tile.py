"""A record of sound as a picture: its waveform above its spectrogram."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .._base.nested import Array

_WIDTH, _WAVE_HEIGHT, _SPECTRUM_HEIGHT = 244, 60, 96
_FFT_SAMPLES = 256
_DECIBELS = 70
# The spectrogram's colours, from quiet to loud.
_COLORS = np.array([(0, 0, 10), (80, 20, 110), (190, 55, 80), (250, 145, 15), (255, 255, 190)])


def is_waveform(array: Array) -> bool:
    """Shorter rows are taken for features or labels."""
    return array.ndim == 1 and array.dtype.kind in "if" and len(array) >= _FFT_SAMPLES


def sound_tile(signal: Array) -> Image.Image:
    """Time runs to the right, and the frequency upwards to half the rate. Both parts are scaled to the peak."""
    signal = np.nan_to_num(signal.astype(np.float32), posinf=0, neginf=0)
    peak = float(np.abs(signal).max())
    scaled = signal / (peak or 1)
    tile = Image.new("RGB", (_WIDTH, _WAVE_HEIGHT + _SPECTRUM_HEIGHT), (238, 240, 244))
    draw = ImageDraw.Draw(tile)
    middle, amplitude = 36, 22  # The line of text is above it.
    for x, part in enumerate(np.split(scaled, np.arange(1, _WIDTH) * len(scaled) // _WIDTH)):
        draw.line([(x, middle - amplitude * float(part.max())), (x, middle - amplitude * float(part.min()))], "navy")
    peak_text = f"{peak:.3g}" if peak < 100 else f"{peak:,.0f}"
    draw.text((3, 1), f"{len(signal):,} samples, peak {peak_text}", "black", ImageFont.load_default(10))
    tile.paste(_spectrogram(scaled), (0, _WAVE_HEIGHT))
    return tile


def _spectrogram(signal: Array) -> Image.Image:
    starts = np.linspace(0, len(signal) - _FFT_SAMPLES, 2 * _WIDTH).astype(np.int64)
    stretches = signal[starts[:, np.newaxis] + np.arange(_FFT_SAMPLES)] * np.hanning(_FFT_SAMPLES)
    magnitudes = np.abs(np.fft.rfft(stretches)).T[::-1]
    decibels = 20 * np.log10(magnitudes / (magnitudes.max() or 1) + 1e-9)
    steps = np.linspace(-_DECIBELS, 0, len(_COLORS))
    pixels = np.stack([np.interp(decibels, steps, values) for values in _COLORS.T], axis=-1).astype(np.uint8)
    return Image.fromarray(pixels).resize((_WIDTH, _SPECTRUM_HEIGHT), Image.Resampling.BOX)
