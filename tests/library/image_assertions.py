"""Helpers for comparing decoded images."""

import numpy as np

from wince.media.loader import open_media


def decode_first_frame(path):
    """Return the first frame of the photo or clip at `path` as upright RGB pixels."""
    frame = next(open_media(path).iter_frames())
    return frame.resize_pixels(frame.width, frame.height)


def assert_images_close(pixels, expected, tolerance=4):
    """Assert equal shapes, and a mean absolute difference below `tolerance` grey levels."""
    assert pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < tolerance
