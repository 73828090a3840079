"""What every algorithm config promises. A new file in configs/algo is tested with no edit here,
provided that it can act in one of `TASKS`."""

import os

import pytest
import torch
from cases import EXTRA, assert_same, assert_same_run, composed, job_for, trained
from helpers import DEVICES, finish, thorough, without_inductor
from killing import killed

from causalwm.cli.list import options
from rltrace.core import runner
from rltrace.core.settings import from_target

WIRED_OTHERWISE = ["denoised", "ifactor_no_mi"]  # the same code as ifactor
CASES = [name for name in options("algo") | EXTRA if name not in WIRED_OTHERWISE]
THROUGH_INDUCTOR = ["td_lambda", "tiles", "mujoco"]  # each takes 5 to 100 s
if os.environ.get("THOROUGH"):
    THROUGH_INDUCTOR = CASES
pytestmark = pytest.mark.usefixtures("short_rounds")
cases = pytest.mark.parametrize("case", CASES)
devices = pytest.mark.parametrize("device", DEVICES)


@pytest.mark.parametrize("name", options("algo"))
def test_a_config_repeats_its_class_defaults(name):
    settings = from_target(composed(f"algo={name}")["algo"], "")
    assert settings == type(settings)()


@cases
@devices
def test_same_seed_same_result(case, device):
    first, again, other = (
        trained(job_for(case, f"device={device}", f"seed={s}")) for s in (0, 0, 5)
    )
    assert_same(first.state_dict(), again.state_dict())
    with pytest.raises(AssertionError):
        assert_same(first.results(), other.results())


@cases
@devices
def test_compiled_agrees_with_eager(case, device, monkeypatch):
    if device == "cpu" and case not in THROUGH_INDUCTOR:
        without_inductor(monkeypatch)
    eager = trained(job_for(case, "dtype=float64"))
    compiled = trained(job_for(case, "dtype=float64", f"device={device}", "compile=true"))
    assert compiled.compiled
    assert_same(compiled.results(), eager.results(), 1e-6)
    assert_same(dict(compiled.named_parameters()), dict(eager.named_parameters()), 1e-6)


@cases
@devices
def test_a_member_agrees_with_its_solo_run(case, device):
    common = "dtype=float64", f"device={device}"
    together = trained(job_for(case, *common))
    alone = trained(job_for(case, *common, "seed=1", "seeds=1", lr=0.003))
    assert_same({k: x[3:] for k, x in together.results().items()}, alone.results(), 1e-8)


@cases
def test_a_step_makes_every_tensor_on_its_populations_device(case):
    """One made on the default device would land on `meta` here, and on the CPU in a CUDA run."""
    job = job_for(case, "steps=25")
    algorithm = job.algo.build(job)
    with torch.device("meta"):
        results = finish(algorithm).results()
        curves = algorithm.stages[-1].curves()[1]
    assert {x.device.type for x in (*results.values(), *curves.values())} == {"cpu"}
    assert_same(results, trained(job).results())


@pytest.mark.parametrize(
    ("case", "compiled"),
    [*((case, False) for case in CASES), pytest.param("mujoco", True, marks=thorough)],
)
def test_a_killed_run_ends_as_the_unbroken_one(case, compiled, tmp_path):
    job = job_for(case, *(["compile=true", "dtype=float64"] if compiled else []))
    runner.train(job, tmp_path / "unbroken")
    assert killed(job, tmp_path / "killed", "advance", 1)  # after a checkpoint in mid-episode
    runner.train(job, tmp_path / "killed")
    assert_same_run(tmp_path / "unbroken", tmp_path / "killed")


@cases
def test_an_extended_run_ends_as_the_longer_one(case, tmp_path):
    longer = job_for(case, "steps=140")  # past 128, the points of its curves merge
    runner.train(longer, tmp_path / "whole")
    runner.train(job_for(case, "steps=41"), tmp_path / "extended")
    run = runner.train(longer, tmp_path / "extended")
    assert_same_run(tmp_path / "whole", tmp_path / "extended")

    loaded = runner.load(tmp_path / "extended", device="cpu")
    if case != "galileo":  # which has no policy
        assert_same(loaded.evaluate(2).metrics, run.evaluate(2).metrics)
    assert_same(loaded.results.metrics, run.results.metrics)  # evaluating changed nothing


@pytest.mark.parametrize("case", ["mujoco", "tiles"])
def test_device_and_compile_may_change_on_resuming(case, tmp_path):
    whole = trained(job_for(case, "dtype=float64"))
    runner.train(job_for(case, "dtype=float64", "steps=40"), tmp_path)
    rest = job_for(case, "dtype=float64", f"device={DEVICES[-1]}", "compile=true")
    resumed = runner.train(rest, tmp_path)
    assert_same(resumed.results.metrics, whole.results(), 1e-6)
