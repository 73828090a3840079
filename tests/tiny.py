"""Shrink every job as it is resolved, after its own keys have been checked."""

from helpers import LATENT

from causalwm.cli import launch
from rltrace.core.job import Job
from rltrace.core.settings import Grid, Settings
from rltrace.core.tables import parts

MOST = {  # by a settings class's key, and the key that holds it
    "env": {"max_steps": 5},
    "dataset": {"size": 40, "train_steps": 320, "test_size": 20, "horizon": 2},
    "graph": {"steps": 4, "rows": 200},
    "model": {"steps": 20, "updates": 2, "size": 50, "rollouts": 4, "horizon": 2, "hidden": (4,)},
    "policy": {"rollouts": 4, "horizon": 2, "hidden": (4,), "batch": 8},
    "algo": {"steps": 4, "warmup": 20, "buffer": 100},
}
SAMPLES = {  # how much is looked at to score a run
    "rltrace.online.loop.BURSTS": 2,  # so that a short training has ten policies
    "causalwm.data.behaviour.EPISODES": 1,
    "causalwm.evaluation.blocks.CENTRES": 8,
    "causalwm.evaluation.effects.STATES": 20,
    "causalwm.evaluation.identification.COPIES": 6,
    "causalwm.evaluation.identification.STEPS": 10,
    "causalwm.evaluation.trials.UNITS": 400,
    "causalwm.answers.deciding.STEPS": 100,
    "causalwm.policies.mopo.EPISODES": 2,
}
SMALL_LATENT = {k: tuple(x) if isinstance(x, list) else x for k, x in LATENT.items()}


def shrunk(settings, role):
    changes = {}
    most = SMALL_LATENT if hasattr(settings, "latent") else MOST.get(role, {})
    for key, value in settings:
        if isinstance(value, Settings):
            changes[key] = shrunk(value, key)
        elif isinstance(value, Grid):
            changes[key] = Grid(value[:2])
        elif (role, key) == ("graph", "cost"):
            changes[key] = 9.0  # no edge is worth it, so the search is short
        elif key in most:
            changes[key] = most[key] if value is None else min(value, most[key])
    return settings.model_copy(update=changes)


def shrink_jobs(patch):
    resolve, experiment, inside = Job.resolve, launch.experiment, []

    def resolved(job):
        if not inside:  # a data set's own agent keeps its budget
            job = shrunk(job, "job")
            offline = hasattr(job.algo, "graph")
            steps = 2 if offline else 40
            budget = {"episodes": min(job.episodes, 2)} if job.episodes else {"steps": steps}
            if (offline and None in (job.algo.policy, job.algo.model)) or type(
                job.algo
            ).__name__ == "FQE":
                budget = {}
            job = job.model_copy(update=budget | {"seeds": min(job.seeds, 2), "compile": "tape"})
        inside.append(job)
        try:
            return resolve(job)
        finally:
            inside.pop()

    def covering(config):
        """Each algorithm once, and the first and the last task."""
        (jobs, drawing), seen, kept = experiment(config), set(), {}
        for name, job in jobs.items():
            if (algo := parts(name)["algo"]) not in seen or name == list(jobs)[-1]:
                kept[name], seen = job, seen | {algo}
        return kept, drawing

    patch.setattr(Job, "resolve", resolved)
    patch.setattr(launch, "experiment", covering)
    for name, value in SAMPLES.items():
        patch.setattr(name, value)
