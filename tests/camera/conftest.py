import numpy as np
import pytest

from snapcube import Camera


@pytest.fixture
def mask():
    return np.random.default_rng(0).random((6, 8), np.float32)


@pytest.fixture
def load(tmp_path, mask):
    """Load a camera file with this text. `mask.npy` lies beside it, and so do any other arrays or texts given."""

    def load(text, **others):
        for name, content in ({"mask": mask} | others).items():
            if isinstance(content, str):
                (tmp_path / f"{name}.csv").write_bytes(content.encode())
            else:
                np.save(tmp_path / f"{name}.npy", content)
        (tmp_path / "rig.toml").write_bytes(text.encode())
        return Camera.load(tmp_path / "rig.toml")

    return load
