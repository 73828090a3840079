import pytest
import torch
from helpers import DEVICES, build, finish, randn, run

from rltrace.algorithms import TD, OfflineLambdaReturn, Sarsa
from rltrace.core.accelerate import accelerate, should_compile, trace
from rltrace.core.capture import on_cpu
from rltrace.core.errors import UserError
from rltrace.envs import RandomWalk
from rltrace.online import loop


@pytest.mark.parametrize("device", DEVICES)
def test_building_changes_nothing_and_the_result_works_in_place(device):
    x = torch.ones(3, device=device)
    step = accelerate(lambda: x.mul_(2), [x])
    assert x.tolist() == [1, 1, 1]
    x.fill_(5)
    step()
    assert x.tolist() == [10, 10, 10]


def test_cached_code_does_not_keep_another_steps_constants():
    for scale in (torch.tensor([2.0] * 9), torch.tensor([3.0] * 9)):
        x = torch.ones(9)
        accelerate(lambda x=x, scale=scale: x.mul_(scale).add_(scale), [x])()
        assert torch.equal(x, 2 * scale)


def test_a_step_that_reads_a_value_is_refused():
    x = torch.ones(1)
    with pytest.raises(RuntimeError, match="_local_scalar_dense"):
        trace(lambda: x.add_(x.item()), [x])


def test_auto_compiles_only_long_runs_and_only_with_a_compiler(monkeypatch):
    assert should_compile("auto", 100)
    assert not should_compile("auto", 1)
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert not should_compile("auto", 100)
    with pytest.raises(UserError, match="compile=tape"):
        should_compile(True, 1)


@pytest.mark.parametrize(
    ("recipe", "compiled"),
    [(Sarsa, False), pytest.param(OfflineLambdaReturn, True, marks=pytest.mark.slow)],
)
def test_blocks_change_no_result(recipe, compiled, monkeypatch):
    job = recipe(lr=[0.1, 0.4], gamma=[0.8, 1]), RandomWalk(states=5, max_steps=30)
    whole = run(*job, seeds=75, episodes=20)
    monkeypatch.setitem(loop.BLOCK_BYTES, compiled, sum(t.nbytes for t in whole.loop.state()) - 1)
    blocked = build(*job, seeds=75, episodes=20, compile=compiled)
    blocked.loop.late = 0  # so that the stragglers get their smaller block
    monkeypatch.setattr(loop, "BURSTS", 1)
    assert sorted(finish(blocked).loop.engines) == [18, 150]
    torch.testing.assert_close(blocked.results(), whole.results())


def test_a_member_that_diverges_is_marked_and_the_others_go_on():
    results = run(TD(lr=[0.1, 1e30], lam=1), RandomWalk(states=5)).results()
    assert results["diverged"].tolist() == [0, 1]
    assert (
        results["rms_error"][0]
        == run(TD(lr=0.1, lam=1), RandomWalk(states=5)).results()["rms_error"]
    )
    assert results["rms_error"][1].isnan()


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x.sin(),
        lambda x: (x @ x).tanh(),
        lambda x: x.cummax(0)[0],
    ],
    ids=["one kernel", "a library call between kernels", "an operation that allocates"],
)
def test_a_step_is_replayed(work, monkeypatch):
    x, captures = randn(0, 20, 20), []

    def spy(step):
        captures.append((step, on_cpu(step)))
        return captures[-1][1]

    monkeypatch.setattr("rltrace.core.accelerate.on_cpu", spy)
    step = accelerate(lambda: x.copy_(work(x + 1) / 2), [x])
    assert captures[0][0] is not step
    for seed in (1, 2):
        x.copy_(randn(seed, 20, 20))
        step()
        torch.testing.assert_close(x, work(randn(seed, 20, 20) + 1) / 2)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_wide_products_go_to_onednn_where_it_is_quicker_and_keep_their_values(monkeypatch):
    a, b, out = torch.randn(2, 192, 200), torch.randn(2, 208, 200), torch.zeros(2, 192, 208)

    def step():
        out.copy_(a @ b.mT)

    for quicker in (False, True):
        monkeypatch.setattr("rltrace.core.products.QUICKER", quicker)
        assert ("tracewm" in trace(step, [a, b, out])[0].code) == quicker
    out.zero_()
    accelerate(step, [a, b, out])()
    torch.testing.assert_close(out, a @ b.mT, rtol=0, atol=1e-3)
