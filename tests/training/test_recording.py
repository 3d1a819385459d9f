"""What a CUDA graph needs of a training step, checked on the CPU, and the graphs themselves."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from snapcube.camera.generated import generated_camera
from snapcube.methods.catalogue import build_network
from snapcube.physics.tensors import kept_uploads, upload
from snapcube.training.examples import Setup
from snapcube.training.recipe import Recipe
from snapcube.training.trainer import Trainer

SMALL = Recipe(steps=30, batch=3, rows=16, columns=32, other_cameras=0.5, imperfect=0.8, clip=0.1, learning_rate=0.01)
SETUPS = [Setup(0, number, other, spare=2) for number in (0, 4) for other in (False, True)]  # 4 has missing pixels
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def trainer_on(small_camera, photograph, monkeypatch):
    def make(device, recipe=SMALL, camera=small_camera):
        monkeypatch.setattr("accelerate.state.AcceleratorState._shared_state", {})
        monkeypatch.setattr("accelerate.state.PartialState._shared_state", {})
        torch.manual_seed(0)
        settings = {"stages": 2} | (recipe.network or {"fine": 8, "coarse": 8})
        student, teacher = (build_network(recipe.method, camera.kind, camera.bands, settings) for _ in range(2))
        return Trainer(student, {"leaves": photograph(camera)}, camera, recipe, torch.device(device), teacher)

    return make


class Operations(TorchDispatchMode):
    """Each operation, with its tensors' shapes and its other arguments."""

    def __enter__(self):
        self.seen = []
        return super().__enter__()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        leaves = tree_leaves((arguments, options))
        if operation.namespace == "aten":
            self.seen.append((operation, [leaf.shape if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]))
        return operation(*arguments, **options or {})

    def waits(self):
        """Those whose result, or its shape, the host must wait for."""
        waiting = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        names = {str(operation) for operation, _ in self.seen if waiting & set(operation.tags)}
        return names - {"aten.index.Tensor"}  # which waits only for a mask; that would change the shapes


def test_the_check_sees_a_value_read_back():
    with Operations() as operations:
        bool(torch.ones(1).sum() > 0)
    assert operations.waits()


def test_a_step_reads_nothing_back_and_repeats_its_operations_on_new_examples(trainer_on):
    check_recordable(trainer_on("cpu"))


@pytest.mark.parametrize("small_camera", ["filter-array"], indirect=True)
def test_so_does_a_step_of_the_mosaic_network(trainer_on):
    camera = generated_camera("mosaic", (32, 48), np.linspace(450, 650, 12))
    check_recordable(trainer_on("cpu", SMALL.changed(method="mosaic", network={"deep": 8}), camera))


def check_recordable(trainer):
    trainer.step()  # which makes the optimisers' state
    for setup in SETUPS:
        runs, batches = [], []
        for seed in range(3):
            torch.manual_seed(seed)
            batches.append(trainer.examples.draw(setup))
            with Operations() as operations:
                trainer.differentiate(setup)
                trainer.update()
            runs.append(operations)
        assert not runs[-1].waits()
        assert runs[1].seen == runs[2].seen
        assert (batches[0].measurement.weight is None) == (setup.number == 0)
        assert not torch.equal(batches[1].truth, batches[2].truth)
        assert not torch.equal(batches[1].optics.mask, batches[2].optics.mask)


def test_a_gradient_that_is_not_finite_spoils_nothing(trainer_on):
    for spoiled, clip in (np.nan, 0.1), (np.inf, 0.1), (np.inf, None):
        trainer = trainer_on("cpu", SMALL.changed(clip=clip))
        trainer.step()
        trainer.gradients[0].fill_(spoiled)
        trainer.update()
        assert all(weight.abs().max() < 10 for weight in (*trainer.weights, *trainer.mean.parameters()))


def test_equal_arrays_are_uploaded_once_while_they_are_kept():
    cpu = torch.device("cpu")
    with kept_uploads():
        first, second, other = (upload(np.arange(start, 3.0), cpu) for start in (0, 0, 1))
    assert first is second
    assert other.tolist() == [1, 2]
    assert upload(np.arange(3.0), cpu) is not first


@needs_cuda
def test_replayed_steps_train_as_plain_ones_do(trainer_on, monkeypatch):
    monkeypatch.setattr("snapcube.training.trainer._OWN_SETUPS", 2)
    monkeypatch.setattr("snapcube.training.trainer._OTHER_SETUPS", 2)
    replayed, plain = trainer_on("cuda"), trainer_on("cuda")
    monkeypatch.setattr(plain, "recorder", type("Plain", (), {"active": True, "__call__": lambda _, key, run: run()})())
    start = torch.cat([weight.detach().flatten() for weight in plain.weights])
    for trainer in replayed, plain:
        for _ in range(20):
            trainer.step()
    ours, theirs = (torch.cat([weight.detach().flatten() for weight in t.weights]) for t in (replayed, plain))
    assert replayed.recorder.active
    assert (ours - theirs).norm() < 0.2 * (start - theirs).norm()


@needs_cuda
def test_training_goes_on_when_recording_fails(trainer_on, monkeypatch):
    trainer = trainer_on("cuda")
    loss = trainer.network.loss
    monkeypatch.setattr(trainer.network, "loss", lambda *arguments: (value := loss(*arguments)) + 0 * value.item())
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        trainer.step()
    before = trainer.weights[0].clone()
    for _ in range(3):
        trainer.step()
    assert 0 < (trainer.weights[0] - before).abs().max() < 1
