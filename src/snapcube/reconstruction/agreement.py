"""Whether a frame shows the camera's mask: quick enough to ask of every frame.

Light is never negative, so whatever its spectrum, the mask must print a pattern of some least contrast on the frame.
A camera is plainly wrong only if the frame would show that pattern beyond doubt, and does not.
What chance alone would give is measured by trying each patch against the patterns of the others.
"""

from typing import NamedTuple

import numpy as np
import torch

from snapcube.camera import Camera
from snapcube.reconstruction.patches import Patches, detail, flat, orthonormal, smooth_spectra

_CANDIDATES, _CHOSEN, _FEWEST = 576, 64, 6  # patches
_SPECTRA = 7
_FEWEST_PIXELS = 25  # that carry a patch's detail
_SURE = 4  # standard errors
_FAINT_SCORE, _CLEAR_SCORE = 0.02, 0.3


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
        telltale, self._contrast = _telltale(camera, self._patches)
        spectra = np.vstack([telltale, smooth_spectra(camera.bands, _SPECTRA)])
        self._patterns = orthonormal(flat(detail(self._patches.patterns(camera, spectra))))
        marks = flat(self._patterns[:, :3])
        likeness = marks[:_CHOSEN] @ marks.T
        self._repeats = ((likeness > 0.9 * likeness.diagonal()[:, None]).sum(1) > 1).mean() > 0.25

    def __call__(self, snapshot: np.ndarray, weight: np.ndarray | None = None) -> Verdict:
        if len(self._patches) < _FEWEST:
            return _unknown("the frame is too small")
        if self._repeats:
            return _unknown("the mask repeats, so another layout could give the same frame")
        chosen, squares, darkest = self._brightest(snapshot, weight)
        details = flat(detail(squares))
        energy = np.square(details).sum(1)
        lit = energy > 1e-9 * details.shape[1]
        if lit.sum() < _FEWEST or len(np.unique(self._patches.tops[chosen[lit]])) < 2:
            return _unknown("too little of the frame shows any detail")
        chosen, squares, energy = chosen[lit], squares[lit], energy[lit]
        details = details[lit] / np.sqrt(energy)[:, None]
        own, others = self._match(chosen, details)
        chance = others.sum(1).clip(max=0.99)
        score = float(np.clip((np.square(own).sum(1) - chance).sum() / (1 - chance).sum(), 0, 1))
        shown, variance = own[:, 0], others[:, 0] + 0.1 / details.shape[1]
        if score > _CLEAR_SCORE or (score > _FAINT_SCORE and shown.sum() > _SURE * np.sqrt(variance.sum())):
            return Verdict(
                score, False, f"the frame agrees with the camera: the mask explains {score:.0%} of its detail"
            )

        # The darkest patch bounds any dark level, and the noise that comes with it.
        due = self._contrast * (squares[:, 1:-1, 1:-1].mean((1, 2)) - darkest.mean()) / np.sqrt(energy)
        telling = (
            (due > 0)
            & (due < 1.5)  # beyond, the patch is too smooth to have passed any such mask: it holds mere glow
            & (energy > 2 * np.square(detail(darkest)).sum())
            & (np.square(np.square(details)).sum(1) < 1 / _FEWEST_PIXELS)  # not a few specks
        )
        if telling.sum() >= _FEWEST and _is_absent(shown[telling], due[telling], variance[telling]):
            return Verdict(
                score, True, "the frame does not show the camera's mask, which may be flipped, offset or another rig's"
            )
        return _unknown("the frame is too dark, noisy or even")

    def _brightest(self, snapshot: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers and values of the brightest sound patches, and the darkest patch, on a scale of about 1."""
        frame = self._camera.turned(snapshot)
        probes = flat(self._patches.cut(frame, stride=5))
        trusted = True if weight is None else flat(self._patches.cut(self._camera.turned(weight), stride=5)) > 0
        trusted &= probes < probes.max(where=trusted, initial=0)  # many pixels at the very top are clipped
        scale = np.abs(probes).max(where=trusted, initial=0) or np.float32(1)
        order = np.argsort(-np.where(trusted, probes / scale, 0).sum(1))
        order = order[np.mean(trusted, 1)[order] > 0.8]
        chosen = order[:_CHOSEN]
        squares = self._patches[chosen].cut(frame) / scale
        if weight is not None:
            good = self._patches[chosen].cut(self._camera.turned(weight)) > 0
            squares = np.where(good, squares, np.mean(squares, (1, 2), keepdims=True, where=good))
        return chosen, squares, self._patches[order[-1:]].cut(frame) / scale

    def _match(self, chosen: np.ndarray, details: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Patches x K: each patch's correlation with its own patterns, and its mean squared one with others'."""
        patterns, tops = self._patterns[chosen], self._patches.tops[chosen]
        # In PyTorch: NumPy's BLAS threads would spin on for many milliseconds, and halve the network's speed.
        products = torch.einsum("ip,jkp->ijk", torch.from_numpy(details).float(), torch.from_numpy(patterns)).numpy()
        strangers = (tops[:, None] != tops).astype(np.float32)  # patches in one row share stretches of a CASSI mask
        others = (strangers[:, None] @ np.square(products))[:, 0] / strangers.sum(1, keepdims=True)
        return products.diagonal().T, others


def _telltale(camera: Camera, patches: Patches) -> tuple[np.ndarray, float]:
    """The spectrum whose pattern shows under light of any colour, and the least it shows per unit of brightness."""
    patterns = patches[:: max(len(patches) // 31, 1)].patterns(camera, np.eye(camera.bands))
    means = patterns.mean((0, 2, 3), dtype=np.float64).clip(1e-9)
    details = flat(detail(patterns))
    gram = (details @ details.mT).mean(0, dtype=np.float64) / np.outer(means, means)
    passing = means > 1e-9
    weights = np.linalg.solve(gram + (0.1 * gram.diagonal().mean() + 1e-12) * np.eye(camera.bands), passing * 1.0)
    least = np.min(gram @ weights, where=passing, initial=np.inf) / np.sqrt(weights @ gram @ weights + 1e-30)
    return weights / means / (np.abs(weights / means).max() or 1), float(np.clip(least, 0, 1e3))


def _is_absent(shown: np.ndarray, due: np.ndarray, variance: np.ndarray) -> bool:
    """Whether the patches show little of the contrast that is due, and surely under half: real optics blur some."""
    precision = (np.square(due) / variance).sum()
    share = (due * shown / variance).sum() / precision
    return bool(share < 0.2 and max(share, -0.1) + _SURE / np.sqrt(precision) < 0.6)


def _unknown(reason: str) -> Verdict:
    return Verdict(None, False, f"cannot tell whether the frame agrees with the camera: {reason}")
