"""The interaction of P agents with P environments, as one accelerated step."""

from collections.abc import Mapping
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from rltrace.core.accelerate import no_denormals, quickened, state_of
from rltrace.core.blocks import Blocks, block_size
from rltrace.core.job import Job, Metrics
from rltrace.core.population import Population, assign
from rltrace.core.tape import Step
from rltrace.envs.base import Batch
from rltrace.online.agent import Agent
from rltrace.online.measures import Measure
from rltrace.online.scores import Scores

DIVERGED = 1e6  # a value this many times the largest reward, or 1
NEVER = 2**62
BURST, BURSTS = 16, 16  # ticks between looks at who is running, and looks in one advance
BLOCK_BYTES = {True: 2**20, False: 2**26}  # compiled steps want the cache, eager ones few calls


class Loop(nn.Module):
    """A stage that runs each member until its budget of steps or episodes is spent.

    In a tick, a member takes a step and learns from it, or, if its agent is busy, only learns.
    `measures` are taken after each episode has been learned from.
    """

    def __init__(
        self,
        name: str,
        job: Job,
        population: Population,
        env: Batch,
        agent: Agent,
        measures: Mapping[str, Measure],
    ) -> None:
        super().__init__()
        self.name, self.agent, self.measures = name, agent, nn.ModuleDict(measures)
        self.env = env
        self.unit, self.total = "steps" if job.steps else "episodes", job.steps or job.episodes or 1
        self.scores = Scores(population, self.total, list(measures))
        budget = torch.tensor([job.steps or NEVER, job.episodes or NEVER], device=population.device)
        # A buffer, not a constant, so that longer runs share their compiled code.
        self.budget = nn.Buffer(budget.repeat(population.size, 1), persistent=False)
        self.ended = nn.Buffer(population.zeros(dtype=torch.bool))  # and not yet scored
        self.diverged = nn.Buffer(population.zeros(dtype=torch.bool))
        self.running = nn.Buffer(~self.diverged, persistent=False)
        self.reward_scale = nn.Buffer(population.zeros() + 1)
        self.first_obs = nn.Buffer(self.env.obs.clone())
        agent.begin(self.env.obs)
        self.register_load_state_dict_post_hook(Loop._after_load)

        usual = min(job.steps or NEVER, (job.episodes or NEVER) * env.spec.episode_steps)
        ticks, self.late = usual * agent.ticks_per_step, usual * 3 // 2 + 5000
        size = sum(tensor.nbytes for tensor in self.state())
        tick_seconds = 6e-4 + 5e-7 * population.size + 3e-10 * size  # eager, roughly
        self.mode = job.decided(ticks * tick_seconds)
        self.compiled = self.mode is True
        self.in_blocks = agent.separable and not env.simulate and population.device.type == "cpu"
        fits = BLOCK_BYTES[self.compiled] * job.threads * population.size // size
        self.block = block_size(population.size, fits) if self.in_blocks else population.size
        self.engines: dict[int, tuple[Blocks, list[Step]]] = {}

    def state(self) -> list[Tensor]:
        return state_of(self)

    @torch.no_grad()
    def act(self) -> None:
        action = self.agent.act(self.env.obs, self.env.steps)
        if action.is_floating_point():
            self.diverged.logical_or_(self.running & ~action.isfinite().all(-1))
        self.env.send(action, self.running & ~self.agent.busy & ~self.diverged)

    @torch.no_grad()
    def learn(self) -> None:
        t = self.env.receive()
        for measure in self.measures.values():
            measure.watch(t)  # type: ignore[operator]
        with torch.enable_grad():
            value = self.agent.learn(t, self.env.steps).detach()
        assign(self.reward_scale, t.active, self.reward_scale.maximum(t.reward.abs()))
        self.diverged.logical_or_(self.running & ~(value.abs() < DIVERGED * self.reward_scale))
        self.scores.count(t)
        ended = self.ended | t.done
        learned = ended & ~self.agent.busy
        position = self.env.steps - 1 if self.unit == "steps" else self.scores.episodes
        self.scores.close(learned, position, [measure() for measure in self.measures.values()])
        self.ended.copy_(ended & ~learned)
        self._update_running()

    def act_and_learn(self) -> None:
        self.act()
        self.learn()

    def _update_running(self) -> None:
        left = (self.env.steps < self.budget[:, 0]) & (self.scores.episodes < self.budget[:, 1])
        self.running.copy_((left | self.agent.busy) & ~self.diverged)

    def _after_load(self, _: object) -> None:
        if self.env.episodes_lost:
            self.agent.begin(self.env.obs)
            self.scores.forget(torch.ones_like(self.ended))
            self.ended.zero_()
        self._update_running()

    def run_only(self, members: Tensor | int) -> None:
        """Stop all the others, before the first step."""
        self.diverged.fill_(True)[members] = False
        self._update_running()

    def prepare(self) -> None:
        self._engine(self._block_size())

    def advance(self) -> None:
        blocks, tick = self._engine(self._block_size())
        members, burst = self.running.nonzero()[:, 0], tick * BURST
        with blocks.narrowed(), torch.no_grad(), no_denormals():
            for _ in blocks.visit(members):
                for _ in range(BURSTS):
                    for step in burst:
                        step()
                    if not self.running.any():
                        break

    def _engine(self, size: int) -> tuple[Blocks, list[Step]]:
        """Slots for `size` members, and the calls that make one tick of them."""
        if size not in self.engines:
            blocks = Blocks(self.state(), size)

            def fast(step: Step) -> Step:
                with blocks.narrowed():
                    return quickened(step, self.state(), self.mode)

            if self.env.simulate is None:
                self.engines[size] = blocks, [fast(self.act_and_learn)]
            else:
                self.engines[size] = blocks, [fast(self.act), self.env.simulate, fast(self.learn)]
        return self.engines[size]

    def _block_size(self) -> int:
        """A smaller block for stragglers, once they are late enough to repay compiling it."""
        steps = self.env.steps[self.running]
        late = not self.compiled or bool((steps > self.late).any())
        few = self.in_blocks and self.block >= 128 and len(steps) <= self.block // 2
        return self.block // 8 if late and few else self.block

    def report(self, folder: Path) -> dict[str, Figure]:
        return {}

    def position(self) -> Tensor:
        return self.env.steps if self.unit == "steps" else self.scores.episodes

    def _settled(self) -> Tensor:
        """How far each member's scores are final."""
        unscored = self.ended.long() if self.unit == "steps" else 0
        return torch.where(self.running, self.position() - unscored, self.total)

    def progress(self) -> float:
        if not self.running.any():
            return self.total
        return min(self._settled().double().mean().item(), self.total - 1e-3)

    def curves(self) -> tuple[list[int], Metrics]:
        ends, curves = self.scores.curves(int(self._settled().min()), self.position())
        gone = self.diverged[:, None] & (self.position()[:, None] < self.budget.new_tensor(ends))
        return ends, {**curves, "share_diverged": gone.double()}
