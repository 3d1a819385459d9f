"""Finding the transform from a grey image of the cube to the side picture, with OpenCV's routines."""

from collections.abc import Iterator
from itertools import chain, product

import cv2
import numpy as np

from snapcube.reconstruction.side.picture import Picture, binned, blurred, moved, scaled

_SEARCHED, _TRACKED = 256, 1024  # pixels: about the sides at which images are searched, and tracked at last
_LARGEST_STEP = 0.3  # of tracking, as a change of scale or a turn in radians
_COARSE, _SURROUND = 4.0, 8.0  # times the finest detail: where the band that is compared ends, and its contrast's reach
_FAINT = 0.3  # of the image's contrast: fainter detail is not amplified
_WINDOW, _POINTS, _FEWEST_POINTS = 21, 400, 6  # that are tracked
_ALIKE, _CHANCE = 0.3, 15  # different scenes' correlation stays below _ALIKE + _CHANCE / sqrt(pixels)
_SURE = 0.3  # this far above that, no other guess is tried
_THUMBNAIL = 48  # pixels along the side of a square of its area
_TURNS, _ZOOMS = 36, 1.13 ** np.arange(-10, 11)
_TRIED = 8


def match(reference: np.ndarray, seen: np.ndarray, valid: np.ndarray) -> float:
    """How far the correlation of two images' detail exceeds what different scenes reach."""
    first, second = (_detail(image, valid)[valid] for image in (reference, seen))
    correlation = (first * second).sum() / (np.sqrt(np.square(first).sum() * np.square(second).sum()) + 1e-9)
    return float(correlation) - _ALIKE - _CHANCE / (len(first) + 1) ** 0.5


def locate(reference: np.ndarray, picture: Picture, guess: np.ndarray) -> np.ndarray | None:
    """The transform, to about a pixel, or None if the picture does not show this scene."""
    ours, theirs = _excess(reference, _SEARCHED), _excess(picture.pixels[..., 0], 2 * _SEARCHED)
    small, whole = binned(reference, ours), binned(picture.pixels, theirs).mean(2, np.float32, keepdims=True)
    grey, best, found = Picture(whole, None, picture.white), 0.0, None
    for transform in chain([np.linalg.inv(scaled(theirs)) @ guess @ scaled(ours)], _searched(small, whole[..., 0])):
        transform = _tracked(small, grey, _tracked(small, grey, transform, 2), 1)
        seen, valid = grey.seen(transform, small.shape)
        if (score := match(small, seen[..., 0], valid)) > best:
            best, found = score, scaled(theirs) @ transform @ np.linalg.inv(scaled(ours))
        if best > _SURE:
            break
    if found is None or ours == 1:
        return found
    finer = _excess(reference, _TRACKED)
    return _tracked(binned(reference, finer), picture, found @ scaled(finer), 2) @ np.linalg.inv(scaled(finer))


def _tracked(reference: np.ndarray, picture: Picture, transform: np.ndarray, levels: int) -> np.ndarray:
    """A better transform: Lucas-Kanade at corners, through so many halvings, then RANSAC."""
    seen, valid = picture.seen(transform, reference.shape)
    first, second = (
        (128 + 40 * _detail(one, valid)).clip(0, 255).astype(np.uint8) for one in (reference, seen.mean(2))
    )
    inner = cv2.erode(valid.view(np.uint8), np.ones((9, 9)), borderValue=(0,))
    spacing = (np.count_nonzero(inner) / _POINTS) ** 0.5 / 2
    points = cv2.goodFeaturesToTrack(second, _POINTS, 0.02, spacing, mask=inner, blockSize=9)
    if points is None:
        return transform
    flow = cv2.calcOpticalFlowPyrLK(second, first, points, points.copy(), winSize=(_WINDOW, _WINDOW), maxLevel=levels)
    if np.count_nonzero(ok := np.asarray(flow[1]).ravel() > 0) < _FEWEST_POINTS:
        return transform
    step, _ = cv2.estimateAffine2D(np.asarray(flow[0])[ok], np.asarray(points)[ok], ransacReprojThreshold=levels)
    if step is None or np.abs(step[:, :2] - np.eye(2)).max() > _LARGEST_STEP:
        return transform
    return transform @ np.vstack([step, [0, 0, 1]])


def _searched(reference: np.ndarray, picture: np.ndarray) -> Iterator[np.ndarray]:
    """The likeliest of all turns, mirrors and zooms, by cross-correlating thumbnails."""
    found = []
    for zoom in _ZOOMS:
        narrow, wide = (reference, picture) if zoom >= 1 else (picture, reference)  # the narrower view is turned
        ratio = max(zoom, 1 / zoom) ** 0.5
        (part, from_part), (field, from_field) = _thumbnail(narrow, 1 / ratio), _thumbnail(wide, ratio)
        side = int(np.hypot(*part.shape))
        padded, centred = np.pad(field, side // 2), moved(*(1 - np.array(part.shape[::-1])) / 2)
        for turn, mirror in product(range(_TURNS), (1, -1)):
            rotation = np.vstack([cv2.getRotationMatrix2D((0, 0), 360 * turn / _TURNS, 1), [0, 0, 1]])
            pose = moved((side - 1) / 2, (side - 1) / 2) @ rotation @ np.diag([mirror, 1, 1]) @ centred
            template = cv2.warpAffine(part, pose[:2], (side, side))
            _, peak, _, place = cv2.minMaxLoc(cv2.matchTemplate(padded, template, cv2.TM_CCORR))
            transform = from_field @ moved(*np.subtract(place, side // 2)) @ pose @ np.linalg.inv(from_part)
            found.append((peak / part.size**0.5, transform if zoom >= 1 else np.linalg.inv(transform)))
    found.sort(key=lambda entry: -entry[0])
    yield from (transform for _, transform in found[:_TRIED])


def _thumbnail(image: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Its detail, and the transform from there to the image."""
    rows, columns = (max(round(length * size * _THUMBNAIL / image.size**0.5), 2) for length in image.shape)
    small = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    return _detail(small, np.ones(small.shape, bool), 0.7), scaled(image.shape[1] / columns, image.shape[0] / rows)


def _excess(image: np.ndarray, side: int) -> int:
    return max(min(int(image.size**0.5 / side), min(image.shape) // _THUMBNAIL), 1)


def _detail(image: np.ndarray, valid: np.ndarray, fine: float = 1.0) -> np.ndarray:
    """Band-passed and with even contrast, so that neither shading, a lamp nor a tone curve matters. 0 if not valid."""
    weight = valid.astype(np.float32)
    near, far = (blurred(image * weight, width) / (blurred(weight, width) + 1e-6) for width in (fine, _COARSE * fine))
    band = weight * (near - far)
    contrast = np.sqrt(blurred(np.square(band), _SURROUND * fine))
    return band / (contrast + _FAINT * contrast.sum() / (weight.sum() + 1) + 1e-20)
