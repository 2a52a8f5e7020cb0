"""What users of `torch.compile` count on, apart from the operators' arithmetic."""

import copy
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import sardonyx.torch
from sardonyx.torch.lowerings.table import TABLE, Lowering


def small_cnn():
    return nn.Sequential(
        nn.Conv2d(2, 8, 3),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3),
        nn.MaxPool2d(2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 3),
    )


def assert_same_step(compiled, model, eager, x):
    actual, expected = compiled(x), eager(x)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_stride=True)
    ours = torch.autograd.grad(actual.square().sum(), list(model.parameters()))
    theirs = torch.autograd.grad(expected.square().sum(), list(eager.parameters()))
    assert_close(ours, theirs, rtol=1e-3, atol=1e-3)


def test_the_entry_point_compiles():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["sardonyx"]
    compiled = torch.compile(lambda x: x * 2, backend=EntryPoint("sardonyx", target, "").load())
    assert compiled(torch.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (small_cnn, [(3, 2, 10, 12), (5, 2, 14, 11)]),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, 0.0), [(5, 3, 16), (7, 4, 16)]),
    ],
)
def test_dynamic_shapes_do_not_recompile(backend, make, shapes):
    model = make()
    eager = copy.deepcopy(model)
    compiled = torch.compile(model, backend=backend, dynamic=True)
    counts = []
    for shape in shapes:
        assert_same_step(compiled, model, eager, torch.randn(shape))
        counts.append(backend.report.compilations)
    assert counts[0] == counts[1] > 0
    assert backend.report.share_taken > 0.9, str(backend.report)


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_weights_changed_in_place_are_seen_unless_frozen(backend, freeze):
    model, other, x = nn.Linear(4, 3), nn.Linear(4, 3), torch.randn(2, 4)
    call = torch.compile(lambda layer, x: layer(x), backend=backend, options={"freeze": freeze})
    before = call(model, x)
    model.weight.data.mul_(2)
    assert_close(call(model, x), before if freeze else model(x))
    assert_close(call(other, x + 1), other(x + 1))


def test_an_unsupported_operator_stays_in_pytorch(backend):
    class Middle(nn.Module):
        def forward(self, x):
            return x.flatten(1).sort().values.view_as(x).double().float()

    model = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.ReLU(), nn.Softplus(), Middle(), nn.Conv2d(4, 4, 1)
    )
    eager = copy.deepcopy(model)
    assert_same_step(torch.compile(model, backend=backend), model, eager, torch.randn(2, 2, 6, 6))
    assert backend.report.runs["forward"] >= 2 and backend.report.runs["backward"] >= 2
    text = str(sardonyx.torch.explain(model, torch.randn(2, 2, 6, 6)))
    assert "forward: aten.sort.default: left, as it has no lowering" in text
    assert "left, as it has elements of torch.float64" in text
    assert "backward: aten.convolution_backward.default: taken" in text


def test_dropout_draws_what_eager_draws(backend):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 8)), torch.randn(4, 8)
    results = []
    for run in (torch.compile(model, backend=backend), model):
        torch.manual_seed(1)
        y = run(x)
        results.append([y, *torch.autograd.grad(y.sum(), list(model.parameters()))])
    assert_close(*results)


def test_strides_aliases_and_mutations_are_pytorchs(backend):
    def function(x, total):
        total.add_(x.sum())
        y = x * 2
        return y, y[0], x.t(), x.clone()

    compiled = torch.compile(function, backend=backend, dynamic=False)
    for x in (torch.randn(3, 4).t(), torch.randn(5, 6)[1:, ::2], torch.randn(3).expand(4, 3)):
        ours, theirs = torch.zeros(()), torch.zeros(())
        results = compiled(x, ours)
        assert_close((results, ours), (function(x, theirs), theirs), check_stride=True)
        addresses = [result.data_ptr() for result in results]
        assert addresses[0] == addresses[1] and addresses[2] == x.data_ptr() != addresses[3]


def test_a_result_may_be_changed_in_place(backend):
    model = nn.Conv2d(2, 4, 3).to(memory_format=torch.channels_last)
    torch.compile(model, backend=backend)(torch.randn(2, 2, 5, 5)).mul_(2).sum().backward()
    assert model.bias.grad.tolist() == [36] * 4


@pytest.mark.parametrize("index", [-1, 5])
def test_a_bad_index_raises_pytorchs_error(backend, index):
    compiled = torch.compile(nn.Embedding(5, 2), backend=backend)
    with pytest.raises(IndexError, match="index out of range"):
        compiled(torch.tensor([0, index]))


def test_an_unknown_option_is_refused(backend):
    with pytest.raises(Exception, match="the only option of Sardonyx is 'freeze'"):
        torch.compile(lambda x: x + 1, backend=backend, options={"frozen": True})(torch.ones(1))


def test_the_baseline_check_passes_and_the_dumps_show_the_graphs(backend, monkeypatch, capfd):
    for name in ("CHECK_BASELINE", "DUMP_GRAPH", "DUMP_ATEN_OP_HISTORY"):
        monkeypatch.setenv(f"SARDONYX_{name}", "1")
    torch.compile(small_cnn(), backend=backend)(torch.randn(2, 2, 10, 10)).sum().backward()
    dump = capfd.readouterr().err
    assert "forward: aten.convolution.default: taken" in dump
    assert "# The backward graph" in dump and "ConvFilterGradient" in dump


def test_the_baseline_check_catches_a_wrong_value(backend, monkeypatch):
    monkeypatch.setenv("SARDONYX_CHECK_BASELINE", "1")
    monkeypatch.setitem(TABLE, torch.ops.aten.sin.default, Lowering(lambda g, x: x, ()))
    with pytest.raises(AssertionError, match="Sardonyx and PyTorch differ at sin"):
        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(3))


def test_saved_images_stay_channels_last(backend):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        torch.compile(small_cnn(), backend=backend)(torch.randn(2, 2, 12, 12))
    images = [tensor for tensor in saved if tensor.shape[:3] in [(2, 8, 10), (2, 8, 8)]]
    assert len({image.data_ptr() for image in images}) == 3
    assert all(image.is_contiguous(memory_format=torch.channels_last) for image in images)


def test_two_processes_reach_the_weights_of_one():
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    script = Path(__file__).with_name("train_distributed.py")
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    output = subprocess.check_output([*launcher, *loopback, script], text=True, timeout=600)
    assert output.count("the weights agree") == 2
