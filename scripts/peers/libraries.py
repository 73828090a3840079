"""Other libraries at the same sizes. Each function gives the seconds that its work would take.

They are timed if they are installed: pip install sbx-rl sheeprl econml.
"""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from causalwm.data import Dataset
from causalwm.discovery.independence import p_matrix

ENVS, WARMUP = 4, 400
DREAMER = f"""exp=dreamer_v3 env.num_envs={ENVS} env.sync_env=true env.capture_video=false
    algo.learning_starts={WARMUP} algo.replay_ratio={1 / ENVS} algo.mlp_layers=1
    algo.run_test=false num_threads=1
    metric.log_level=0 checkpoint.save_last=false buffer.memmap=false buffer.size=10000
    algo.critic.bins=15 algo.world_model.reward_model.bins=15 algo.world_model.stochastic_size=4
    algo.world_model.discrete_size=6 algo.world_model.encoder.cnn_channels_multiplier=4
    algo.world_model.recurrent_model.recurrent_state_size=64 algo.dense_units=64
    algo.world_model.transition_model.hidden_size=64
    algo.world_model.representation_model.hidden_size=64 algo.per_rank_sequence_length=8"""
STATES = """env=gym env.id=Pendulum-v1 algo.cnn_keys.encoder=[] algo.cnn_keys.decoder=[]
    algo.mlp_keys.encoder=[state] algo.per_rank_batch_size=32"""
PIXELS = """env=dmc env.wrapper.domain_name=cartpole env.wrapper.task_name=balance
    env.wrapper.from_vectors=false env.action_repeat=2 algo.per_rank_batch_size=16"""


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@cache
def sac_step(library: str, width: int) -> float:
    """Once it has compiled and warmed up."""
    keys = {"policy_kwargs": {"net_arch": [width] * 2}, "learning_starts": 100, "device": "cpu"}
    agent = import_module(library).SAC("MlpPolicy", "Pendulum-v1", **keys).learn(300)
    return timed(partial(agent.learn, 1000, reset_num_timesteps=False)) / 1000


@cache
def dreamer_update(task: str, sample: int) -> float:
    """SheepRL's, with a step of each copy of the environment: the gap between two runs."""
    import_module("sheeprl")
    program = [sys.executable, "-c", "from sheeprl.cli import run; run()"]

    def run(updates: int) -> float:
        keys = f"{DREAMER} {task} algo.total_steps={WARMUP + ENVS * updates}".split()
        with TemporaryDirectory() as folder:
            call = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
            return timed(partial(call, program + keys))

    run(1)  # fills the caches
    return (run(1 + sample) - run(1)) / sample


@cache
def kci(path: Path, rows: int) -> float:
    data = Dataset.load(path)
    s, a, after = (torch.tensor(x[::5][:rows]).double() for x in data.values())
    inputs = torch.cat([s, a], 1)
    p_matrix(inputs[:30], after[:30], "cl_kci", False)  # imports
    return timed(partial(p_matrix, inputs, after, "cl_kci", False))


def double_ml(data: Dataset, updates: int) -> float:
    """The same folds, networks, batches and, to a whole pass, updates. Its response is linear."""
    from econml.dml import LinearDML
    from sklearn.neural_network import MLPRegressor

    passes = max(1, round(updates * 128 / (0.8 * len(data))))
    network = MLPRegressor(
        hidden_layer_sizes=(32, 32), batch_size=128, max_iter=passes, n_iter_no_change=passes
    )
    outcomes = np.column_stack([data.next_states[:, 0], data.rewards])
    peer = LinearDML(model_y=network, model_t=network, cv=5)
    with warnings.catch_warnings(action="ignore"):  # that it stopped before it converged
        return timed(partial(peer.fit, outcomes, data.actions[:, 0], X=data.states))


def read_with_pandas(path: Path, states: list[str], actions: list[str]) -> list[np.ndarray]:
    """A hand-written loader, which checks nothing."""
    frame = pd.read_csv(path)
    after = frame.groupby("episode")[states].shift(-1)
    kept = after[states[0]].notna()
    return [x[kept].to_numpy() for x in (frame[states], frame[actions], after)]
