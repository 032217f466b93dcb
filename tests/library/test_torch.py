"""Against PyTorch's own operators and gradients, and `resample_cli.torch` under autograd."""

import numpy as np
import pytest
from support import random_array

import resample_cli as rs

torch = pytest.importorskip("torch")
rt = pytest.importorskip("resample_cli.torch")
F = torch.nn.functional


def assert_same_map(ours, theirs, x, atol, grad_atol=None):
    """Values and gradients. PyTorch's side runs on the CPU, whose rules do not vary."""
    x, on_cpu = x.requires_grad_(), x.detach().cpu().clone().requires_grad_()
    actual, expected = ours(x), theirs(on_cpu)
    assert actual.device == x.device
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=atol)
    grad = torch.from_numpy(random_array(expected.shape, float, 1)).to(x.dtype)
    actual.backward(grad.to(x.device))
    expected.backward(grad)
    torch.testing.assert_close(x.grad.cpu(), on_cpu.grad, rtol=0, atol=grad_atol or atol)


def both_spellings(goal):
    (name, value), *_ = goal.items()
    return goal, {"scale_factor" if name == "scale" else name: value}


GOALS_3D = [
    {"size": (10, 14, 18)},
    {"size": (7, 3, 23)},
    {"size": (1, 7, 4)},
    {"scale": (2.0, 3.0, 4.0)},
    {"scale": (1.7, 0.65, 2.45)},
]
GOALS_2D = [{name: value[1:]} for goal in GOALS_3D for name, value in goal.items()]


def volume_or_image(random, goal, dtype):
    (values,) = goal.values()
    return random((2, 3, *(5, 7, 9)[-len(values) :]), dtype)


@pytest.mark.parametrize("goal", GOALS_3D + GOALS_2D, ids=str)
def test_nearest(random, goal):
    ours, theirs = both_spellings(goal)
    assert_same_map(
        lambda x: rt.upsample_nearest3d(x, **ours),
        lambda x: F.interpolate(x, **theirs, mode="nearest"),
        volume_or_image(random, goal, torch.float32),
        atol=0,
        grad_atol=1e-5,
    )


def test_nearest_on_a_volume_without_a_batch(random):
    assert_same_map(
        lambda x: rt.upsample_nearest3d(x, (7, 3, 23)),
        lambda x: F.interpolate(x[None], (7, 3, 23))[0],
        random((3, 5, 7, 9)),
        atol=0,
        grad_atol=1e-5,
    )


def test_nearest_differs_only_where_pytorch_makes_uneven_blocks():
    differing = []
    for n in range(1, 25):
        x = torch.arange(n, dtype=torch.float32).reshape(1, 1, 1, 1, n)
        for m in range(1, 90):
            ours = rs.upsample_nearest3d(x.numpy(), (m,))
            if not np.array_equal(ours, F.interpolate(x, (1, 1, m))):
                differing.append((n, m))
                assert np.array_equal(ours, x.repeat_interleave(m // n, -1))
    assert differing == [(2, 82)]


def test_nearest_exact_differs_only_at_ties():
    for n in range(1, 20):
        x = torch.arange(n, dtype=torch.float32).reshape(1, 1, 1, 1, n)
        for m in range(1, 45):
            theirs = F.interpolate(x, (1, 1, m), mode="nearest-exact").numpy()
            difference = (rs.resize(x.numpy(), (m,), method="nearest") - theirs).ravel()
            is_tie = (2 * np.arange(m) + 1) * n % (2 * m) == 0
            assert np.all((difference == 0) | (is_tie & (difference == 1)))


@pytest.mark.parametrize("goal", GOALS_3D + GOALS_2D, ids=str)
def test_nearest_exact(random, goal):
    ours, theirs = both_spellings(goal)
    assert_same_map(
        lambda x: rt.resize(x, **ours, method="nearest"),
        lambda x: F.interpolate(x, **theirs, mode="nearest-exact"),
        volume_or_image(random, goal, torch.float32),
        atol=0,
        grad_atol=1e-5,
    )


@pytest.mark.parametrize("align", ["center", "corners"])
@pytest.mark.parametrize("goal", GOALS_3D + GOALS_2D, ids=str)
def test_linear(random, goal, align):
    if align == "corners" and goal == {"size": (1, 7, 4)}:
        goal = {"size": (2, 7, 4)}  # see the next test
    (ours, theirs), x = both_spellings(goal), volume_or_image(random, goal, torch.float64)
    mode = "trilinear" if x.ndim == 5 else "bilinear"
    assert_same_map(
        lambda x: rt.resize(x, **ours, align=align, antialias=False),
        lambda x: F.interpolate(x, **theirs, mode=mode, align_corners=align == "corners"),
        x,
        atol=1e-12,
    )


def test_a_lone_output_between_corners_is_the_middle_not_the_first():
    x = torch.tensor([[[1.0, 2.0, 4.0]]])
    assert F.interpolate(x, 1, mode="linear", align_corners=True).item() == 1
    assert rt.resize(x, (1,), align="corners", antialias=False).item() == 2


@pytest.mark.parametrize(("method", "mode"), [("cubic", "bicubic"), ("linear", "bilinear")])
@pytest.mark.parametrize("goal", GOALS_2D, ids=str)
def test_antialiased(random, goal, method, mode):
    ours, theirs = both_spellings(goal)
    assert_same_map(
        lambda x: rt.resize(x, **ours, method=method),
        lambda x: F.interpolate(x, **theirs, mode=mode, antialias=True),
        volume_or_image(random, goal, torch.float64),
        atol=1e-12,
    )


@pytest.mark.parametrize("size", [(2, 3, 4), (6, 1, 24), (3, 2), (18, 3)])
def test_area_at_whole_factors(random, size):
    assert_same_map(
        lambda x: rt.resize(x, size, method="area"),
        lambda x: F.interpolate(x, size, mode="area"),
        random((2, 3, *(6, 9, 12)[-len(size) :]), torch.float64),
        atol=1e-12,
    )


def test_area_between_whole_factors(random):
    # PyTorch's area weighs no fractions, so cut the voxels until there are none.
    assert_same_map(
        lambda x: rt.resize(x, (3, 4), method="area"),
        lambda x: F.avg_pool2d(x.repeat_interleave(3, 2).repeat_interleave(4, 3), (7, 9)),
        random((2, 3, 7, 9), torch.float64),
        atol=1e-12,
    )


def upfirdn2d_by_convolution(x, f, up, down, padding, flip, gain):
    planes = x.flatten(0, 1)[:, None]
    impulse = F.pad(x.new_ones(1, 1, 1, 1), (0, up[0] - 1, 0, up[1] - 1))
    padded = F.pad(F.conv_transpose2d(planes, impulse, stride=up[::-1]), padding)
    plane = torch.outer(f, f) if f.ndim == 1 else f
    weights = plane if flip else plane.flip(0, 1)
    result = gain * F.conv2d(padded, weights[None, None], stride=down[::-1])
    return result.reshape(*x.shape[:2], *result.shape[2:])


@pytest.mark.parametrize("taps", [(4,), (12,), (4, 4), (3, 5)])
@pytest.mark.parametrize(
    "options",
    [
        ((2, 2), (1, 1), (2, 1, 2, 1), False, 4.0),
        ((1, 1), (2, 2), (1, 1, 1, 1), True, 1.0),
        ((3, 2), (2, 4), (-3, 4, 5, -2), False, -0.5),
    ],
)
def test_upfirdn2d(random, taps, options):
    f = random(taps, torch.float64, 2)
    assert_same_map(
        lambda x: rt.upfirdn2d(x, f, *options),
        lambda x: upfirdn2d_by_convolution(x, f.cpu(), *options),
        random((2, 3, 11, 14), torch.float64),
        atol=1e-11,
    )


MAPS = {
    "nearest3d": lambda x: rt.upsample_nearest3d(x, scale=(1.5, 0.7, 2)),
    "upfirdn2d": lambda x: rt.upfirdn2d(x, [[1, 2, 3], [4, 0, 5]], (2, 1), (1, 2), 1),
    "separable": lambda x: rt.upfirdn2d(x, [1, 3, 2], 2, padding=(1, 0)),
    "resize": lambda x: rt.resize(x, (3, 2, 5), method=("area", "cubic", "linear")),
    "four axes": lambda x: rt.resize(x, (3, 3, 2, 3)),
}
each_map = pytest.mark.parametrize("function", MAPS.values(), ids=MAPS)


@each_map
def test_gradcheck(random, function):
    x = random((2, 2, 3, 4), torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(function, x)
    assert torch.autograd.gradgradcheck(lambda x: function(x * x), x)


@each_map
def test_complex_and_lazily_conjugated(random, function):
    x = torch.complex(random((2, 2, 3, 4)), random((2, 2, 3, 4), seed=1)).conj()
    torch.testing.assert_close(function(x), torch.complex(function(x.real), function(x.imag)))


@each_map
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_half_precision_is_rounded_once(random, function, dtype):
    x = random((2, 4, 6, 8), dtype).requires_grad_()
    wide = x.detach().double().requires_grad_()
    narrow_result, wide_result = function(x), function(wide)
    grad = random(wide_result.shape, dtype, 1)
    narrow_result.backward(grad)
    wide_result.backward(grad.double())
    for actual, exact in ((narrow_result, wide_result), (x.grad, wide.grad)):
        assert actual.dtype == dtype
        torch.testing.assert_close(
            actual.double(), exact, rtol=torch.finfo(dtype).eps / 2, atol=1e-5
        )


def test_bfloat16_gradients_are_summed_wide(random):
    x = random((1, 1, 1), torch.bfloat16).requires_grad_()
    rt.upsample_nearest3d(x, 16).sum().backward()
    assert x.grad.item() == 4096


@each_map
def test_strides(random, function):
    x = random((2, 3, 4, 6, 8))
    for view in (x.contiguous(memory_format=torch.channels_last_3d), x.mT, x[:1].expand(x.shape)):
        assert torch.equal(function(view), function(view.contiguous()))


@each_map
def test_an_empty_batch(random, function):
    x = random((0, 2, 2, 3, 4)).requires_grad_()
    result = function(x)
    assert result.shape == (0, *function(random(x.shape[1:])).shape)
    result.sum().backward()
    assert x.grad.shape == x.shape


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.bfloat16, torch.float32], ids=str)
def test_label_has_no_gradient(random, dtype):
    x = (random((5, 6)) > 0).to(dtype).requires_grad_(dtype.is_floating_point)
    result = rt.resize(x, (9, 4), method="label")
    assert (result.dtype, result.requires_grad) == (dtype, False)
    expected = rs.resize(x.detach().byte().cpu().numpy(), (9, 4), method="label")
    assert result.byte().tolist() == expected.tolist()


def test_a_changed_filter_is_not_stale(random):
    x, f = random((1, 1)).fill_(1), random((1, 1)).fill_(2)
    assert rt.upfirdn2d(x, f).item() == 2
    f *= 2
    assert rt.upfirdn2d(x, f).item() == 4
    f.data = torch.full_like(f, 5, dtype=torch.bfloat16)
    assert rt.upfirdn2d(x, f).item() == 5
    with torch.inference_mode():
        assert rt.upfirdn2d(x, f + 1).item() == 6


def test_torch_compile_leaves_the_tables_alone(random):
    def model(x):
        return rt.resize(x.sin(), (7, 5), method="lanczos").cos()

    assert_same_map(torch.compile(model, backend="eager"), model, random((3, 4, 13)), 1e-5)


def test_refusals():
    x = torch.ones(3, 4, 5)
    with pytest.raises(ValueError, match="detach"):
        rt.upfirdn2d(x, torch.ones(2, requires_grad=True))
    for other in (x.numpy(), x.to_sparse(), x.to("meta"), x.to(torch.float8_e5m2)):
        with pytest.raises(TypeError):
            rt.resize(other, (2, 2))
    for other in (x.bfloat16(), x.clone().requires_grad_()):
        with pytest.raises(TypeError, match="DLPack"):
            rs.resize(other, (2, 2))


def test_a_cpu_tensor_by_dlpack():
    x, out = torch.arange(6.0).reshape(2, 3).T, torch.zeros(6, 2)
    result = rs.upsample_nearest3d(x, scale=(2, 1), out=out)
    assert isinstance(result, np.ndarray)
    assert torch.equal(out, x.repeat_interleave(2, 0))


class Placed(torch.Tensor):
    """A subclass, whose type PyTorch hands on to every result."""


@pytest.mark.parametrize("kind", ["subclass", "MetaTensor"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_subclass_gives_a_plain_tensor_and_still_gets_its_gradient(kind, dtype):
    x = torch.ones(1, 2, 2, 2, dtype=dtype)
    if kind == "MetaTensor":
        x = pytest.importorskip("monai.data").MetaTensor(x, torch.diag(torch.tensor([2, 3, 4, 1])))
    else:
        x = x.as_subclass(Placed)
    x.requires_grad_()
    results = [
        rt.upsample_nearest3d(x, scale=2),
        rt.upfirdn2d(x, torch.ones(1).as_subclass(Placed), up=2),
        rt.resize(x, scale=(2, 2, 2)),
        rt.resize(x, scale=(2, 2, 2), method="label"),
    ]
    assert [type(result) for result in results] == [torch.Tensor] * 4
    sum(result.sum() for result in results).backward()
    assert (x.grad == 8 + 1 + 8).all()
