"""`affine` and `sample` on tensors, against `grid_sample`."""

import tracemalloc

import numpy as np
import pytest

import resample_cli as rs

torch = pytest.importorskip("torch")
rt = pytest.importorskip("resample_cli.torch")
F = torch.nn.functional

SHAPE, SIZE = (9, 11, 14), (6, 13, 10)


def tilts(random, count, axes):
    matrices = torch.eye(axes + 1, dtype=torch.float64).repeat(count, 1, 1)
    noise = random((count, axes, axes + 1), torch.float64)
    matrices = matrices.to(noise.device)
    matrices[:, :axes] += noise / 7
    return matrices


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize(("method", "mode"), [("linear", "bilinear"), ("nearest", "nearest")])
def test_both_are_grid_sample(random, axes, method, mode):
    x, size = random((4, 2, *SHAPE[-axes:]), torch.float64), SIZE[-axes:]
    matrices, lengths = tilts(random, 4, axes), x.new_tensor(SHAPE[-axes:])
    indices = x.new_tensor(np.array([*np.indices(size), np.ones(size)]))
    points = torch.einsum("nij,j...->n...i", matrices[:, :-1], indices)
    grid = ((2 * points + 1) / lengths - 1).flip(-1)
    expected = F.grid_sample(x, grid, mode, "border", align_corners=False)
    expected = expected.where((grid.abs() < 1).all(-1)[:, None], -2)

    result = rt.affine(x, matrices, size, method=method, fill=-2)
    torch.testing.assert_close(result, expected, rtol=0, atol=1e-7)
    for coordinates in (points[0].movedim(-1, 0), points[0].unbind(-1), points[0].cpu().unbind(-1)):
        result = rt.sample(x[0], coordinates, method=method, fill=-2)
        torch.testing.assert_close(result, expected[0], rtol=0, atol=1e-7)


@pytest.mark.parametrize("method", ["nearest", "spline", "label"])
def test_bfloat16_is_sampled_in_float32(random, method):
    x, matrices = random((2, *SHAPE), torch.bfloat16).mT, tilts(random, 2, 3).bfloat16()
    points = random((3, 20), torch.bfloat16).abs()
    for function, where in ((rt.affine, matrices), (rt.sample, points)):
        expected = function(x.float(), where.float(), method=method, fill=1.5).bfloat16()
        result = function(x, where, method=method, fill=1.5)
        torch.testing.assert_close(result, expected, rtol=0, atol=0)


def test_only_the_patch_of_bfloat16_is_converted():
    x = torch.zeros(200, 200, 200, dtype=torch.bfloat16)
    tracemalloc.start()
    try:
        rt.affine(x, np.eye(4), (4, 4, 4))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.complex64], ids=str)
def test_other_types_and_empty_results(random, dtype):
    x, swap = (random((3, 5, 5)) * 2).to(dtype).conj(), [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert torch.equal(rt.affine(x, swap, method="label"), x.mT)
    assert rt.affine(x[:0], swap, method="label").shape == (0, 5, 5)
    assert rt.sample(x, random((2, 0)), method="label").shape == (3, 0)


def test_the_functions_on_arrays_take_a_tensor_as_matrix(random):
    x = np.arange(6.0).reshape(2, 3)
    assert (rs.affine(x, torch.eye(3, device=random(1).device)) == x).all()


def test_an_inverted_float32_matrix_is_taken(random):
    matrices = tilts(random, 200, 3).float()
    matrices[:, :3, 3] *= 1000
    assert rt.affine(random((200, 2, 2, 2)), matrices.inverse()).shape == (200, 2, 2, 2)


@pytest.mark.parametrize(("function", "name"), [(rt.affine, "matrix"), (rt.sample, "coordinates")])
def test_a_gradient_is_refused_by_name(function, name):
    x, where = torch.ones(3, 3, 3), torch.eye(3)
    needy_x, needy_where = x.clone().requires_grad_(), where.clone().requires_grad_()
    with pytest.raises(ValueError, match=r"no gradient for x; pass x\.detach"):
        function(needy_x, where)
    for needy in (needy_where, list(needy_where)):
        with pytest.raises(ValueError, match=f"no gradient for {name}"):
            function(x, needy)
    duals = torch.autograd.forward_ad
    with duals.dual_level(), pytest.raises(ValueError, match="no forward-mode derivative"):
        function(duals.make_dual(x, x), where)
    with torch.no_grad():
        assert torch.equal(function(needy_x, needy_where), function(x, where))


def test_a_subclass_gives_a_plain_tensor():
    x = torch.ones(3, 3).as_subclass(type("Placed", (torch.Tensor,), {}))
    assert type(rt.affine(x, torch.eye(3))) is type(rt.sample(x, x[:2])) is torch.Tensor
