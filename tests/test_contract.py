"""What every algorithm config promises. A new file in configs/algo is tested with no edit here,
provided that it can act in one of `TASKS`."""

import os

import pytest
import torch
from cases import EXTRA, assert_same, assert_same_run, composed, job_for, trained
from helpers import DEVICES, finish, shorten_rounds, without_inductor
from killing import killed

from causalwm.cli.list import options
from rltrace.core import runner
from rltrace.core.settings import from_target

WIRED_OTHERWISE = ["denoised", "ifactor_no_mi"]  # the same code as ifactor
CASES = [name for name in options("algo") | EXTRA if name not in WIRED_OTHERWISE]
# Each takes 5 to 100 s to compile.
THROUGH_INDUCTOR = CASES if os.environ.get("THOROUGH") else ["td_lambda", "tiles", "mujoco"]
pytestmark = pytest.mark.usefixtures("short_rounds")


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def whole(case, device, tmp_path_factory):
    """The unbroken run of two settings × two seeds, from a tape."""
    with pytest.MonkeyPatch.context() as patch:
        shorten_rounds(patch)
        return runner.train(exact(case, device), tmp_path_factory.mktemp("whole"))


def exact(case, device, *overrides, **keys):
    return job_for(case, "dtype=float64", f"device={device}", *overrides, **keys)


@pytest.mark.parametrize("name", options("algo"))
def test_a_config_repeats_its_class_defaults(name):
    settings = from_target(composed(f"algo={name}")["algo"], "")
    assert settings == type(settings)()


def test_a_member_agrees_with_its_solo_run_and_no_other_seeds(case, device, whole):
    alone = trained(exact(case, device, "seed=1", "seeds=1", lr=0.003)).results()
    assert_same({k: x[3:] for k, x in whole.algorithm.results().items()}, alone, 1e-8)
    with pytest.raises(AssertionError):
        assert_same({k: x[2:3] for k, x in whole.algorithm.results().items()}, alone)


def assert_compiled_agrees(case, device, eager):
    compiled = trained(exact(case, device, "compile=true"))
    assert compiled.compiled
    assert_same(compiled.results(), eager.results(), 1e-6)
    assert_same(dict(compiled.named_parameters()), dict(eager.named_parameters()), 1e-6)


def test_compiled_agrees_with_eager(case, device, whole, monkeypatch):
    """Every step traces whole, so it reads no value on the host."""
    if device == "cpu":
        without_inductor(monkeypatch)
    assert_compiled_agrees(case, device, whole.algorithm)


@pytest.mark.slow
@pytest.mark.parametrize("name", THROUGH_INDUCTOR)
def test_and_so_does_inductors_code(name):
    assert_compiled_agrees(name, "cpu", trained(exact(name, "cpu")))


def test_a_tape_changes_no_bit_and_no_tensor_is_tied_to_a_device(case, device):
    """One made on the default device would land on `meta` here, and on the CPU in a CUDA run."""
    job = job_for(case, "steps=25", f"device={device}")
    plain = job.algo.build(job.model_copy(update={"compile": False}))
    with torch.device("meta"):
        results = finish(plain).results()
        curves = plain.stages[-1].curves()[1]
    assert "meta" not in {x.device.type for x in (*results.values(), *curves.values())}
    taped = trained(job)
    assert_same(results, taped.results())
    assert_same(plain.state_dict(), taped.state_dict())


def test_a_run_that_is_extended_and_killed_ends_as_the_unbroken_one(case, device, whole, tmp_path):
    runner.train(exact(case, device, "steps=23"), tmp_path)
    assert killed(whole.job, tmp_path, "advance", 1)  # after a checkpoint in mid-episode
    runner.train(whole.job, tmp_path)
    assert_same_run(whole.folder.path, tmp_path)

    loaded = runner.load(tmp_path, device=device)
    if case != "galileo":  # which has no policy
        assert_same(loaded.evaluate(2).metrics, whole.evaluate(2).metrics)
    assert_same(loaded.results.metrics, whole.results.metrics)  # evaluating changed nothing


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mujoco", "tiles"])
def test_device_and_compile_may_change_on_resuming(name, tmp_path):
    runner.train(exact(name, "cpu", "steps=40"), tmp_path)
    resumed = runner.train(exact(name, DEVICES[-1], "compile=true"), tmp_path)
    assert_same(resumed.results.metrics, trained(exact(name, "cpu")).results(), 1e-6)


@pytest.mark.slow
def test_a_compiled_run_that_is_killed_ends_as_the_unbroken_one(tmp_path):
    job = exact("mujoco", "cpu", "compile=true")
    runner.train(job, tmp_path / "unbroken")
    assert killed(job, tmp_path / "killed", "advance", 1)
    runner.train(job, tmp_path / "killed")
    assert_same_run(tmp_path / "unbroken", tmp_path / "killed")
