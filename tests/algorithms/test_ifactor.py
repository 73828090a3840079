from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers import LATENT, build, finish, needs_egl, randn, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from causalwm.algorithms import Denoised, Dreamer, IFactor, IFactorNoMI
from causalwm.data import Dataset, File
from causalwm.envs import DistractorCartPole, FactoredSynthetic
from causalwm.evaluation import identification
from rltrace.core import runner
from rltrace.core.job import Job
from rltrace.envs import Gridworld, Gym, Pendulum

TINY = [f"algo.{key}={x}".replace(" ", "") for key, x in LATENT.items()]
QUICK = {"memory": 0, "hidden": 16, "latent": (2, 1, 1, 1), "length": 2, "batch": 32, "lr": 0.02}
QUICK |= {"horizon": 2, "starts": 64, "policy_hidden": (16,), "pretrain": 300, "mi_reward": 0}
QUICK |= {"mi_action": 0, "envs": 2, "warmup": 200}


@pytest.fixture(autouse=True)
def few_scored_steps(monkeypatch):
    monkeypatch.setattr(identification, "COPIES", 6)
    monkeypatch.setattr(identification, "STEPS", 10)


def test_a_continuous_policy_learns_through_the_model():
    algo = IFactor(**QUICK, actor_lr=[0, 0.004], gamma=0)
    still, learned = run(algo, Gym(id="Target-v0"), steps=320).results()["return"]
    assert still < -0.35
    assert learned > -0.15


def test_a_discrete_policy_learns_offline_to_answer_what_it_saw_a_step_before(tmp_path):
    """The cue is shown, then hidden; the second action pays if it matches."""
    chance, shown = torch.Generator().manual_seed(0), torch.arange(600) % 2 == 0
    cue, action = (
        torch.randint(2, (300,), generator=chance),
        torch.randint(2, (600,), generator=chance),
    )
    cue = cue.repeat_interleave(2)
    rows = (
        shown * (2.0 * cue - 1),
        action,
        ~shown & (action == cue),
        2.0 * ~shown,
        ~shown,
        shown & False,
    )
    Dataset(*rows, action_space=Gym(id="Cue-v0").spec().actions).save(tmp_path / "log.npz")
    algo = IFactor(
        **QUICK
        | {"length": 3, "hidden": 32, "lr": 0.01, "context": 50, "beta1": 0.1, "beta2": 0.1},
        actor_lr=[0, 0.01],
        eval_episodes=1,
    )
    training = run(algo, Gym(id="Cue-v0"), dataset=File(path=str(tmp_path / "log.npz")), steps=80)
    still, learned = training.evaluate(100)["return"]
    assert still < 0.7
    assert learned > 0.9


def test_the_restart_with_the_lowest_held_out_loss_goes_on():
    training = build(IFactor(**LATENT | {"restarts": 3}, lr=0), Pendulum(), steps=60, seeds=2)
    first, second = finish(training).stages
    losses = torch.tensor(first.points[first.total]["held_out_loss"]).view(2, 3)
    assert len(losses.unique()) == 6
    torch.testing.assert_close(training.results()["held_out_loss"], losses.amin(1))
    rows = losses.argmin(1) + torch.tensor([0, 3])
    assert torch.equal(second.fitting.world.heads.weights, first.fitting.world.heads.weights[rows])


@pytest.mark.parametrize("same_units", [True, False])
def test_scaling_keeps_angles_only_with_the_same_units(same_units):
    world = build(IFactor(**LATENT, same_units=same_units), Pendulum(), steps=60).world
    x = randn(0, 1, 500, 3).float() * torch.tensor([0.1, 1, 3])
    world.coder.scale.fit(x)
    ratio = world.coder.scale(x).std(1) / x.std(1)
    assert bool(ratio.max() < 1.2 * ratio.min()) == same_units


def test_discrete_observations_are_learned_from():
    results = run(IFactor(**LATENT), Gridworld(max_steps=5), steps=30).results()
    assert results["held_out_loss"].isfinite().all()
    assert results["steps_per_episode"].tolist() == [5]


def test_presets_keep_their_own_keys_and_take_the_tasks_others():
    def keys(algo, **job):
        return Job(algo=algo, env=FactoredSynthetic(), **job).resolve().algo

    usual = keys(IFactor())
    assert (usual.latent, usual.mi_reward > 0) == ((2, 2, 2, 2), True)
    assert keys(IFactor(latent=(8, 8, 4, 4))).latent == (8, 8, 4, 4)  # the class's default
    assert (keys(IFactorNoMI()).mi_reward, keys(Denoised()).mi_action) == (0, 0)
    assert (keys(Dreamer()).wiring, keys(Dreamer()).latent) == ("single", usual.latent)
    assert keys(IFactor(), steps=1000).warmup < 1000


def test_the_hidden_state_is_read_only_for_scores(monkeypatch):
    def trained():
        return run(IFactor(**LATENT), DistractorCartPole(max_steps=9), steps=60)

    true = trained()
    monkeypatch.setattr(DistractorCartPole, "blocks", ((8,), (7,), (6,), (0, 1)))
    false = trained()
    torch.testing.assert_close(*(dict(x.named_parameters()) for x in (true, false)), rtol=0, atol=0)
    assert true.results()["relevant_r2"] != false.results()["relevant_r2"]


def test_a_replay_too_large_for_memory_is_refused_with_its_size(tracewm, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16e9))
    status, _, err = tracewm(
        "train",
        "algo=ifactor",
        "env=distractor_cartpole",
        "env.pixels=true",
        "seeds=4",
        "device=cpu",
    )
    assert status == 2
    assert all(words in err for words in ("algo.buffer=200000", "9.9 GB", "16.0 GB", "seeds"))
    assert not Path("runs").exists()


def test_pictures_from_training_to_tensorboard_a_data_set_and_back(tracewm, monkeypatch):
    monkeypatch.setattr(runner, "PREVIEW_SECONDS", 0)
    previews, show = [], runner.show_figures
    monkeypatch.setattr(runner, "show_figures", lambda *x: [previews.append(len(x[1])), show(*x)])
    task = "env=distractor_cartpole", "env.pixels=true", "env.max_steps=4"
    assert tracewm("train", "algo=ifactor", *task, *TINY, "steps=40", "out=r")[0] == 0
    assert previews == [3, 3, 5]
    tags = EventAccumulator("r/tensorboard").Reload().Tags()["scalars"]
    terms = ["obs", "reward", "continue", "kl1", "kl2", "kl3", "kl4"]
    assert {*(f"agent/loss/{x}" for x in terms), "agent/information/I4", "final/block_r2_min"} < {
        *tags
    }
    images = EventAccumulator("r/tensorboard/figures").Reload().Tags()["images"]
    assert {"reconstruction", "open_loop", "blocks", "block_r2"} < set(images)
    assert len(Path("r/block_r2.csv").read_text().splitlines()) == 17

    assert tracewm("eval", "run=r", "episodes=1", "video=true")[0] == 0
    assert tracewm("collect", "run=r", "output=log.npz", "steps=20")[0] == 0
    log = Dataset.load("log.npz")
    assert (log.image, log.states.dtype) == ((64, 64, 3), "uint8")
    monkeypatch.setattr(runner, "PREVIEW_SECONDS", 1000)
    offline = "algo=dreamer", "dataset=file", "dataset.path=log.npz", "steps=3", "out=o"
    assert tracewm("train", *offline, *TINY)[0] == 0
    assert runner.load("o").algorithm.world.image == (64, 64, 3)


@needs_egl
@pytest.mark.slow
def test_a_run_from_rendered_pixels_resumes_exactly(tracewm):
    task = "algo=ifactor env=dmc env.id=reacher-easy env.distractor=video_jitter env.max_steps=7"
    for out, steps in [("whole", 44), ("parts", 30), ("parts", 44)]:
        keys = *task.split(), *TINY, f"steps={steps}", f"out={out}"
        status, _, err = tracewm("train", *keys)
        assert (status, "did not repeat" in err) == (0, False)
    whole, parts = (torch.load(f"{out}/checkpoint.pt")["state"] for out in ("whole", "parts"))
    for key in ("agent.loop.agent.replay._extra_state", "agent.behaviour.actor.weights"):
        torch.testing.assert_close(whole[key], parts[key], rtol=0, atol=0)
    assert Path("whole/results.csv").read_text().endswith(",44,88\n")  # steps and frames
