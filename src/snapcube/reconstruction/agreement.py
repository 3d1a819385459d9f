"""Whether a frame shows the camera's mask: quick enough to ask of every frame.

Light is never negative, so whatever its spectrum, the mask must print a pattern of some least contrast on the frame.
A camera is plainly wrong only if the frame would show that pattern beyond doubt, and does not.
What chance alone would give is measured by trying each patch against the patterns of the others.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from snapcube.camera import Camera
from snapcube.physics.spectra import smooth_basis
from snapcube.reconstruction.patches import Patches, detail, flat, mask_behind, orthonormal

_CANDIDATES, _CHOSEN, _FEWEST, _FOR_DESIGN = 576, 64, 6, 31  # patches
_RANK = 7  # smooth spectra per patch
_STRIDE, _LEAST_TRUSTED = 5, 0.8  # patches are ranked by every fifth pixel, and need this share of good ones
_FEWEST_PIXELS = 25  # that carry a patch's detail
_SURE = 4  # standard errors
_FAINT_SCORE, _CLEAR_SCORE, _MOST_CHANCE = 0.02, 0.3, 0.99
_LEAST_VARIANCE = 0.1  # of a chance correlation, over that of white noise
_MOST_EXPECTED = 1.5  # correlation; beyond it, a patch is too smooth to have passed any such mask, and holds mere glow
_NOISE_MARGIN = 2  # over the energy in the darkest patch's detail
# Of the expected contrast: a mask is absent if it shows less than the first, and surely less than the second.
_ABSENT, _SURELY_BELOW, _LEAST_SHARE = 0.2, 0.6, -0.1
_ALIKE, _REPEATING = 0.9, 0.25  # a mask repeats if its patterns correlate so well for this share of the patches
_COMPARED = 3  # patterns per patch, in that test
_LOADING = 0.1  # of the matched filter's diagonal
_TINY = 1e-9


class Verdict(NamedTuple):
    score: float | None  # the share of the frame's fine detail that the mask explains; None if there is no telling
    wrong: bool
    message: str


class Agreement:
    """Built once per camera, and called on each developed frame. Its cost does not grow with the frame."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._patches = Patches.grid(camera.turned(np.broadcast_to(0, camera.snapshot_shape)).shape, _CANDIDATES)
        if len(self._patches) < _FEWEST:
            return
        matched, self._contrast = _matched_filter(camera, self._patches[:: max(len(self._patches) // _FOR_DESIGN, 1)])
        smooth = smooth_basis(np.linspace(0, 1, camera.bands), _RANK).numpy().T
        self._patterns = orthonormal(flat(detail(_even_scenes(camera, self._patches, np.vstack([matched, smooth])))))
        leading = torch.from_numpy(flat(self._patterns[:, :_COMPARED]))
        likeness = (leading[:_CHOSEN] @ leading.T).numpy()
        self._repeats = ((likeness > _ALIKE * likeness.diagonal()[:, None]).sum(1) > 1).mean() > _REPEATING

    def __call__(self, snapshot: np.ndarray, weight: np.ndarray | None = None) -> Verdict:
        if len(self._patches) < _FEWEST:
            return _unknown("the frame is too small")
        if self._repeats:
            return _unknown("the mask repeats, so another layout could give the same frame")
        chosen, squares, darkest = self._brightest(snapshot, weight)
        if len(chosen) < _FEWEST:
            return _unknown("too little of the frame shows any detail")
        details = flat(detail(squares))
        energy = np.square(details).sum(1)
        lit = energy > _TINY * details.shape[1]
        if lit.sum() < _FEWEST or len(np.unique(self._patches.tops[chosen[lit]])) < 2:
            return _unknown("too little of the frame shows any detail")
        chosen, squares, energy = chosen[lit], squares[lit], energy[lit]
        details = details[lit] / np.sqrt(energy)[:, None]
        own, others = self._correlations(chosen, details)
        chance = others.sum(1).clip(max=_MOST_CHANCE)
        score = float(np.clip((np.square(own).sum(1) - chance).sum() / (1 - chance).sum(), 0, 1))
        shown, variance = own[:, 0], others[:, 0] + _LEAST_VARIANCE / details.shape[1]
        if score > _CLEAR_SCORE or (score > _FAINT_SCORE and shown.sum() > _SURE * np.sqrt(variance.sum())):
            return Verdict(
                score, False, f"the frame agrees with the camera: the mask explains {score:.0%} of its detail"
            )

        # The darkest patch bounds any dark level, and the noise that comes with it.
        expected = self._contrast * (squares[:, 1:-1, 1:-1].mean((1, 2)) - darkest.mean()) / np.sqrt(energy)
        usable = (
            (expected > 0)
            & (expected < _MOST_EXPECTED)
            & (energy > _NOISE_MARGIN * np.square(detail(darkest)).sum())
            & (np.square(np.square(details)).sum(1) < 1 / _FEWEST_PIXELS)  # not a few specks
        )
        if usable.sum() >= _FEWEST and _is_absent(shown[usable], expected[usable], variance[usable]):
            return Verdict(
                score, True, "the frame does not show the camera's mask, which may be flipped, offset or another rig's"
            )
        return _unknown("the frame is too dark, noisy or even")

    def _brightest(self, snapshot: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers and values of the brightest sound patches, and the darkest patch, on a scale of about 1."""
        frame = self._camera.turned(snapshot)
        probes = flat(self._patches.cut(frame, _STRIDE))
        trusted = True if weight is None else flat(self._patches.cut(self._camera.turned(weight), _STRIDE)) > 0
        trusted &= probes < probes.max(where=trusted, initial=0)  # many pixels at the very top are clipped
        scale = np.abs(probes).max(where=trusted, initial=0) or np.float32(1)
        order = np.argsort(-np.where(trusted, probes / scale, 0).sum(1))
        order = order[np.mean(trusted, 1)[order] > _LEAST_TRUSTED]
        chosen = order[:_CHOSEN]
        squares = self._patches[chosen].cut(frame) / scale
        if weight is not None:
            good = self._patches[chosen].cut(self._camera.turned(weight)) > 0
            squares = np.where(good, squares, np.mean(squares, (1, 2), keepdims=True, where=good))
        return chosen, squares, self._patches[order[-1:]].cut(frame) / scale

    def _correlations(self, chosen: np.ndarray, details: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Patches x K: each patch's correlation with its own patterns, and its mean squared one with others'."""
        patterns, tops = self._patterns[chosen], self._patches.tops[chosen]
        # In PyTorch: NumPy's BLAS threads would spin on for many milliseconds, and halve the network's speed.
        products = torch.einsum("ip,jkp->ijk", torch.from_numpy(details), torch.from_numpy(patterns)).numpy()
        unrelated = (tops[:, None] != tops).astype(np.float32)  # patches in one row share stretches of a CASSI mask
        others = (unrelated[:, None] @ np.square(products))[:, 0] / unrelated.sum(1, keepdims=True)
        return products.diagonal().T, others


def _even_scenes(camera: Camera, patches: Patches, spectra: np.ndarray) -> np.ndarray:
    """Patches x K x height x width of what the camera records of even scenes with these K x bands spectra."""
    mask, chunks = partial(mask_behind, camera), patches.widened(left=camera.spread).chunks(camera.bands)
    parts = [spectra.astype(np.float32) @ flat(patches[chunk].patterns(mask, camera.shifts)) for chunk in chunks]
    return np.concatenate(parts).reshape(len(patches), -1, patches.height, patches.width)


def _matched_filter(camera: Camera, patches: Patches) -> tuple[np.ndarray, float]:
    """The weights of the bands whose pattern shows under light of any colour, and the least that it shows.

    With G the Gram matrix of the bands' patterns per unit of brightness, `w = (G + loading)^-1 1` answers every band
    nearly alike, and no spectrum shows less than `min(G w) / sqrt(w G w)`.
    """
    patterns = _even_scenes(camera, patches, np.eye(camera.bands))
    means = patterns.mean((0, 2, 3), dtype=np.float64).clip(_TINY)
    details = flat(detail(patterns))
    gram = (details @ details.mT).mean(0, dtype=np.float64) / np.outer(means, means)
    passing = means > _TINY
    loading = _LOADING * gram.diagonal().mean() + _TINY
    weights = np.linalg.solve(gram + loading * np.eye(camera.bands), passing.astype(float))
    least = min(gram[passing] @ weights, default=0) / (np.sqrt(abs(weights @ gram @ weights)) or 1)
    return weights / means / (np.abs(weights / means).max() or 1), float(max(least, 0))


def _is_absent(shown: np.ndarray, expected: np.ndarray, variance: np.ndarray) -> bool:
    """Whether the patches show little of the expected contrast, by weighted least squares. Real optics blur some."""
    precision = (np.square(expected) / variance).sum()
    share = (expected * shown / variance).sum() / precision
    return bool(share < _ABSENT and max(share, _LEAST_SHARE) + _SURE / np.sqrt(precision) < _SURELY_BELOW)


def _unknown(reason: str) -> Verdict:
    return Verdict(None, False, f"cannot tell whether the frame agrees with the camera: {reason}")
