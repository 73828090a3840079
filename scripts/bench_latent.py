"""Time the latent world models beside SheepRL's DreamerV3 of the same size, on one core.

usage: python scripts/bench_latent.py [WORD]     only the cases whose name contains WORD

SheepRL is timed if it is installed: pip install sheeprl.
"""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import torch
from bench_offline import Row, last_stage, table, timed, whole

ENVS, WARMUP = 4, 400
PEER = f"""exp=dreamer_v3 env.num_envs={ENVS} env.sync_env=true env.capture_video=false
    algo.learning_starts={WARMUP} algo.replay_ratio={1 / ENVS} algo.mlp_layers=1
    algo.run_test=false num_threads=1
    metric.log_level=0 checkpoint.save_last=false buffer.memmap=false buffer.size=10000
    algo.critic.bins=15 algo.world_model.reward_model.bins=15 algo.world_model.stochastic_size=4
    algo.world_model.discrete_size=6 algo.world_model.encoder.cnn_channels_multiplier=4"""
OURS = f"""algo.envs={ENVS} algo.warmup={WARMUP} algo.pretrain=1 algo.eval_episodes=1 compile=true
    algo.latent=[8,8,4,4] algo.decode_memory=true algo.blobs=0 algo.patch=2
    algo.channels=[4,8,16,32]"""
TASKS = {  # ours, and the peer's
    "states": (
        "env=gym env.id=Pendulum-v1",
        "env=gym env.id=Pendulum-v1 algo.cnn_keys.encoder=[] algo.cnn_keys.decoder=[] "
        "algo.mlp_keys.encoder=[state]",
    ),
    "pixels": (
        "env=dmc env.id=cartpole-balance env.pixels=true env.shadows=true",
        "env=dmc env.wrapper.domain_name=cartpole env.wrapper.task_name=balance "
        "env.wrapper.from_vectors=false env.action_repeat=2",
    ),
}


def peer(keys: str, updates: int) -> float:
    program = [sys.executable, "-c", "from sheeprl.cli import run; run()"]
    command = [
        *program,
        *PEER.split(),
        *keys.split(),
        f"algo.total_steps={WARMUP + ENVS * updates}",
    ]
    with TemporaryDirectory() as folder:
        return timed(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True))


def dreamer(task: str, width: int, batch: int, length: int, updates: int) -> Iterator[Row]:
    """Each update comes with a step of every copy. The peer's time is from two shorter runs."""
    ours, theirs = TASKS[task]
    ours += f" {OURS} algo.hidden={width} algo.policy_hidden=[{width}] algo.memory={width // 4}"
    ours += f" algo.batch={batch} algo.length={length} algo.starts={batch * length}"
    ours += f" algo=dreamer steps={WARMUP + ENVS * updates}"
    widths = ["recurrent_model.recurrent_state_size"]
    widths += ["transition_model.hidden_size", "representation_model.hidden_size"]
    theirs += "".join(f" algo.world_model.{key}={width}" for key in widths)
    theirs += f" algo.dense_units={width} algo.per_rank_batch_size={batch}"
    theirs += f" algo.per_rank_sequence_length={length}"
    seconds, part = None, updates // 8
    if find_spec("sheeprl"):
        peer(theirs, 1)  # fills the caches
        seconds = (peer(theirs, 1 + part) - peer(theirs, 1)) * updates / part
    name = f"From {task}, {width} wide, {batch}×{length}, {updates:,} updates"
    yield name, "SheepRL", seconds, last_stage(ours), whole(ours)


def cuda() -> Iterator[Row]:
    task = (
        "algo=ifactor env=distractor_cartpole env.pixels=true device=cuda algo.code=0 algo.blobs=0"
    )
    task += " algo.patch=2 algo.channels=[32,64,128,256] algo.hidden=512 algo.memory=128"
    task += " algo.batch=16 algo.length=64 algo.starts=1024 algo.policy_hidden=[512,512]"
    task += " algo.restarts=1 algo.pretrain=1 algo.warmup=16000 steps=32000"
    yield "CUDA IFactor, 16×64 frames, 1,000 updates", "", None, last_stage(task), None


CASES = {
    "states": partial(dreamer, "states", 64, 32, 8, 1000),
    "states wide": partial(dreamer, "states", 256, 16, 32, 200),
    "pixels": partial(dreamer, "pixels", 64, 16, 8, 200),
    **({"CUDA": cuda} if torch.cuda.is_available() else {}),
}

if __name__ == "__main__":
    table(CASES, *sys.argv[1:])
