"""The custom operators, under `torch.compile` and `torch.export`, against the eager functions."""

import io
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

torch = pytest.importorskip("torch")
rt = pytest.importorskip("resample_cli.torch")
ops = torch.ops.resample_cli

TILT = [[0.9, 0.2, 0.3], [-0.1, 1.1, 0.0], [0, 0, 1]]
TAPS = np.array([[1.0, 2, 3], [4, 0, 5]])


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Everything(torch.nn.Module):
    """Each function, with its arguments spelled in several ways."""

    def __init__(self):
        super().__init__()
        self.register_buffer("f", torch.tensor([1.0, 3, 2]))

    def forward(self, x):
        y, rows = x.sin(), x.shape[-2]
        return (
            rt.upsample_nearest3d(y, scale=2),
            rt.upsample_nearest3d(y, [3, rows + 1]),
            rt.upfirdn2d(y, self.f, up=2, padding=(2, 1), gain=4),
            rt.upfirdn2d(y, [[1, 2, 3], [4, 0, 5]], (2, 1), (1, 2), (1, 0, 2, 1), True, 0.1),
            rt.upfirdn2d(y, None, down=2),
            rt.resize(y, scale=(0.7, 4 / 3), method=("area", "cubic")),
            rt.resize(y, x.shape[:-3:-1], align="corners", antialias=False),
            rt.resize(y, (4, 4), method="label"),
            rt.affine(y.detach(), TILT, (rows, 4), method="spline", fill=-1),
            rt.sample(y.detach(), (y[0, 0].detach().abs() * 3, y[0, 1].detach()), fill=0.5),
        )


def assert_same_with_gradients(actual, expected, x):
    x = x.requires_grad_()
    outcomes = []
    for model in (actual, expected):
        results = model(x)
        loss = sum(result.square().sum() for result in results)
        outcomes.append([*results, *torch.autograd.grad(loss, x)])
    torch.testing.assert_close(*outcomes)
    assert [y.requires_grad for y in outcomes[0]] == [y.requires_grad for y in outcomes[1]]


def test_a_full_graph(random):
    x = random((2, 3, 6, 7), torch.float64).mT
    model = Everything().to(x.device)
    assert_same_with_gradients(torch.compile(model, backend="aot_eager", fullgraph=True), model, x)


def test_inductor(random):
    """The graph holds only the operators, so that there is no C++ of its own to build."""

    def model(x, f, matrix, points):
        y = rt.resize(rt.upfirdn2d(rt.upsample_nearest3d(x, scale=2), f), (5, 4), method="cubic")
        return y, rt.sample(rt.affine(x.detach(), matrix, fill=1), points)

    x = random((2, 6, 7))
    others = {"f": random(3), "matrix": torch.tensor(TILT), "points": random((2, 9))}
    compiled = torch.compile(model, fullgraph=True)
    assert_same_with_gradients(partial(compiled, **others), partial(model, **others), x)


def test_one_graph_serves_every_shape(random):
    model = Everything().to(random(1).device)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_same_with_gradients(compiled, model, random((2, 5, 6, 7), torch.float64))
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(3, 4, 10, 9), (4, 2, 90, 15)]:
            assert_same_with_gradients(compiled, model, random(shape, torch.float64))


@pytest.mark.parametrize("scale", [0.29, 0.3333333, float(np.float32(0.35)), 0.999])
def test_a_symbolic_length_is_rounded_as_a_plain_one(scale):
    def model(x):
        y = rt.upsample_nearest3d(x, scale=(scale,))
        return y + torch.ones(y.shape)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for length in (100, 300, 40_001):
        assert torch.equal(compiled(torch.ones(length)), model(torch.ones(length)))


@pytest.mark.parametrize("strict", [False, True])
def test_export(random, strict):
    x = random((2, 3, 6, 7), torch.float64)
    model, batch = Everything().to(x.device), torch.export.Dim("batch")
    program = torch.export.export(model, (x,), dynamic_shapes=[{0: batch}], strict=strict)
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    assert_same_with_gradients(loaded, model, random((5, 3, 6, 7), torch.float64))


class Doubling(torch.nn.Module):
    """NumPy's numbers and arrays, which a non-strict export takes as they are."""

    def forward(self, x):
        return rt.resize(
            rt.upfirdn2d(x, TAPS[::-1], np.int64(2), padding=1), scale=(Fraction(2), np.float32(2))
        )


def test_an_export_has_free_lengths_and_second_derivatives(random):
    free = [{0: torch.export.Dim("rows", min=3), 1: torch.export.Dim("columns", min=3)}]
    x = random((4, 5), torch.float64)
    exported = torch.export.export(Doubling(), (x,), dynamic_shapes=free, strict=False).module()
    x = random((3, 4), torch.float64).requires_grad_()
    assert torch.equal(exported(x), Doubling()(x))
    assert torch.autograd.gradgradcheck(lambda x: exported(x * x), x, fast_mode=True)


def test_other_arguments_only_break_the_graph(random):
    def model(x):
        sized = rt.resize(x.sin(), torch.tensor([3, 9]), antialias=np.True_)
        return Doubling()(x), sized, rt.affine(x.detach(), np.array(TILT), fill=np.float32(2))

    assert_same_with_gradients(torch.compile(model, backend="aot_eager"), model, random((4, 5)))


def test_new_values_of_tensors_reach_a_graph(random):
    def model(x, matrix, f):
        return rt.upfirdn2d(rt.upfirdn2d(rt.affine(x, matrix), f + 1), f * 2)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    x = random((2, 6, 6))
    for seed in range(3):
        matrices = x.new_tensor([TILT] * 2)
        matrices[:, :2, 2] += random((2, 2), seed=seed)
        arguments = x, matrices, random(2, seed=seed)
        assert torch.equal(compiled(*arguments), model(*arguments))


def test_a_compiled_call_refuses_what_an_eager_one_does():
    x = torch.ones(3, 3, requires_grad=True)
    for call, message in [
        (lambda x: rt.resize(x, (2, 2), method="bilinear"), "no method"),
        (lambda x: rt.affine(x, TILT), "no gradient"),
        (lambda x: rt.upfirdn2d(x, x), "no gradient"),
    ]:
        with pytest.raises(ValueError, match=message):
            torch.compile(call, backend="aot_eager")(x)
    with pytest.raises(ValueError, match="no gradient"):
        ops.affine(x, torch.eye(3), None, "linear", 0).sum().backward()


def test_a_compiled_forward_derivative_is_refused_and_not_zero():
    def derivative(x):
        return torch.func.jvp(lambda x: rt.resize(x, (2, 2)), (x,), (x,))

    with pytest.raises((ValueError, RuntimeError), match=r"forward-mode|functorch"):
        torch.compile(derivative, backend="aot_eager")(torch.ones(3, 3))


class Placed(torch.Tensor):
    """A subclass, whose type PyTorch hands on to every result."""


@pytest.mark.parametrize("kind", ["subclass", "MetaTensor"])
def test_a_compiled_subclass_gives_a_plain_tensor(kind):
    make = pytest.importorskip("monai.data").MetaTensor if kind == "MetaTensor" else Placed
    compiled = torch.compile(lambda x: rt.resize(x, (4, 4)), backend="aot_eager")
    result = compiled(make(torch.ones(1, 2, 2)))
    assert type(result) is torch.Tensor and torch.equal(result, torch.ones(1, 4, 4))


@pytest.mark.parametrize("name", ["upsample_nearest3d", "upfirdn2d", "resize"])
def test_opcheck_of_the_linear_operators(random, name):
    x = random((2, 4, 5)).requires_grad_()
    others = {
        "upsample_nearest3d": (None, [1.5, 2.0]),
        "upfirdn2d": (random((2, 3)), [2], [1, 2], [1], False, 2.0),
        "resize": ([3, 7], None, ["cubic"], "center", True),
    }[name]
    forward, backward = getattr(ops, name).default, getattr(ops, f"{name}_backward").default
    grad = forward(x, *others).detach().requires_grad_()
    assert set(torch.library.opcheck(forward, (x, *others)).values()) == {"SUCCESS"}
    outcome = torch.library.opcheck(backward, (grad, list(x.shape), *others))
    assert set(outcome.values()) == {"SUCCESS"}


def test_opcheck_of_the_warps(random):
    x = random((2, 4, 5), torch.bfloat16)
    for operator, others in [
        (ops.affine.default, (torch.tensor([TILT] * 2), [3, 6], "linear", 0)),
        (ops.sample.default, (random((2, 7)), "label", 1.5)),
    ]:
        assert set(torch.library.opcheck(operator, (x, *others)).values()) == {"SUCCESS"}


def test_an_eager_call_meets_no_operator():
    x = torch.ones(2, 3, 6, 7, requires_grad=True)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        sum(result.sum() for result in Everything()(x)).backward()
    names = {event.name for event in profile.events()}
    assert "aten::sin" in names and not any("resample_cli::" in name for name in names)
