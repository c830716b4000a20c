"""What a real camera does to a scene."""

import cv2
import numpy as np


def photograph(radiance: np.ndarray, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """(H,W,3) float32 to uint8, as if the sensor had `resolution` times as many pixels a side."""
    height, width = radiance.shape[:2]
    saturation = rng.uniform(0.85, 1.4)
    balance = np.exp(rng.normal(-0.1, 0.15) + rng.normal(0, 0.025, (3, 1)))
    mixing = 255 * balance * (saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.01, (3, 3)))
    image = cv2.transform(radiance, np.column_stack([mixing, np.full(3, rng.uniform(-6, 8))]))
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.75), sigmaY=rng.uniform(0.3, 0.75))
    if rng.random() < 0.1:
        image = cv2.filter2D(image, -1, _motion_kernel(rng))
    sensor = (round(width * resolution), round(height * resolution))
    image = cv2.resize(image, sensor, interpolation=cv2.INTER_AREA)
    noise = rng.standard_normal(image.shape[:2], np.float32)[..., None] * np.float32(rng.uniform(0, 3))
    image += noise + (rng.random(image.shape, np.float32) - np.float32(0.5)) * np.float32(rng.uniform(0, 9))
    sharpening = max(0.0, rng.uniform(-0.4, 1.2))
    image = cv2.addWeighted(image, 1 + sharpening, cv2.GaussianBlur(image, (5, 5), 1.2), -sharpening, 0)
    curve = (255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.12))).astype(np.uint8)
    pixels = cv2.LUT(np.clip(image, 0, 255).astype(np.uint8), curve)
    if rng.random() < 0.3:
        encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


def _motion_kernel(rng: np.random.Generator) -> np.ndarray:
    kernel = np.zeros((7, 7), np.float32)
    x, y = rng.integers(-3, 4, 2).tolist()
    cv2.line(kernel, (3 - x, 3 - y), (3 + x, 3 + y), (1.0,))
    kernel += kernel[::-1, ::-1]  # A lopsided kernel would move the picture off its labels.
    return kernel / kernel.sum()
