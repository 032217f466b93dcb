"""ONNX Workspace's Upsample, and the cases that ONNX publishes for Resize."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import random_array

import resample_cli as rs

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def upsample(x, scales, mode):
    helper, kind = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node("Upsample", ["x", "scales"], ["y"], mode=mode)],
        "upsample",
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        [onnx.numpy_helper.from_array(np.float32(scales), "scales")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=7)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8"])
@pytest.mark.parametrize(
    "scales",
    [(3,), (1.5,), (2, 2.5), (1, 1.7), (2, 1, 1.25), (1, 1, 2, 2), (1, 1, 1.3, 4), (2, 3, 1.5, 2)],
)
def test_upsample_nearest(scales, dtype):
    x = random_array((2, 3, 5, 7)[-len(scales) :], dtype)
    actual = rs.resize(x, scale=scales, method="nearest", align="origin")
    assert_array_equal(actual, upsample(x, scales, "nearest"), strict=True)


@pytest.mark.parametrize("scales", [(2, 2), (1.5, 3.3), (1, 1, 2, 4), (1, 1, 1.7, 1), (1, 2, 3, 1)])
def test_upsample_bilinear(scales):
    x = random_array((2, 3, 5, 7)[-len(scales) :], "float32")
    actual = rs.resize(x, scale=np.float32(scales), align="origin")
    assert_allclose(actual, upsample(x, scales, "linear"), rtol=0, atol=5e-6, strict=True)


@pytest.mark.parametrize("scale", (np.arange(11, 30, dtype=np.float32) / 10).tolist())
def test_a_float32_scale_gives_the_same_length_and_voxels(scale):
    x = np.arange(50, dtype=np.float32)
    ours = rs.resize(x, scale=[scale], method="nearest", align="origin")
    theirs = upsample(x, [scale], "nearest")
    assert ours.shape == theirs.shape
    is_on_a_voxel = np.arange(len(ours)) * 10 % round(scale * 10) == 0
    assert_array_equal(ours[~is_on_a_voxel], theirs[~is_on_a_voxel])
    assert_array_equal(ours[is_on_a_voxel], np.flatnonzero(is_on_a_voxel) * 10 // round(scale * 10))


def test_upsample_truncates_integers_where_we_round():
    x = np.array([[0, 3]], np.uint8)
    assert upsample(x, (1, 2), "linear").tolist() == [[0, 1, 3, 3]]
    assert rs.resize(x, scale=(1, 2), align="origin").tolist() == [[0, 2, 3, 3]]


# Resize's cases, by their names less "test_resize_".
EXPRESSED = [
    "upsample_scales_nearest",
    "upsample_scales_nearest_axes_2_3",
    "upsample_scales_nearest_axes_3_2",
    "upsample_sizes_nearest_not_smaller",
    "downsample_scales_nearest",
    "upsample_scales_linear",
    "upsample_scales_linear_align_corners",
    "downsample_scales_linear",
    "upsample_scales_cubic_A_n0p5_exclude_outside",
    "downsample_scales_cubic_A_n0p5_exclude_outside",
]
TIES = "a tie goes to the lower voxel, and ours to the upper"
NOT_EXPRESSED = {
    TIES: [
        "upsample_sizes_nearest",
        "upsample_sizes_nearest_axes_2_3",
        "upsample_sizes_nearest_axes_3_2",
        "upsample_sizes_nearest_not_larger",
        "downsample_sizes_nearest",
        "downsample_sizes_nearest_not_larger",
        "downsample_sizes_nearest_not_smaller",
    ],
    "a rounding rule that we do not pair with that grid": [
        "upsample_sizes_nearest_floor_align_corners",
        "upsample_sizes_nearest_round_prefer_ceil_asymmetric",
        "upsample_sizes_nearest_ceil_half_pixel",
    ],
    "cubic with a = -0.75, and ours has -0.5": [
        "upsample_scales_cubic",
        "upsample_scales_cubic_align_corners",
        "upsample_scales_cubic_asymmetric",
        "upsample_sizes_cubic",
        "downsample_scales_cubic",
        "downsample_scales_cubic_align_corners",
        "downsample_scales_cubic_antialias",
        "downsample_sizes_cubic",
        "downsample_sizes_cubic_antialias",
    ],
    "the widened filter repeats the edge, and ours drops taps outside": [
        "downsample_scales_linear_antialias",
        "downsample_sizes_linear_antialias",
    ],
    "the step comes from the output's length before it is rounded": [
        "downsample_scales_linear_align_corners",
    ],
    "a grid that we do not offer": [
        "downsample_sizes_linear_pytorch_half_pixel",
        "upsample_scales_linear_half_pixel_symmetric",
        "downsample_scales_linear_half_pixel_symmetric",
        "tf_crop_and_resize",
        "tf_crop_and_resize_axes_2_3",
        "tf_crop_and_resize_axes_3_2",
        "tf_crop_and_resize_extrapolation_value",
    ],
}


@pytest.fixture(scope="module")
def cases():
    # The public collect_testcases builds the cases of every operator, which takes far longer.
    for operator in ("resize", "upsample"):
        importlib.import_module(f"onnx.backend.test.case.node.{operator}")
    return {case.name: case for case in onnx.backend.test.case.node._NodeTestCases}


def as_call(case):
    """The case's input, our arguments for its attributes, and its output."""
    (node,), ((inputs, (expected,)),) = case.model.graph.node, case.data_sets
    inputs = dict(zip(filter(None, node.input), inputs, strict=True))
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    grid = attributes.get("coordinate_transformation_mode", b"half_pixel")
    options = {
        "method": attributes["mode"].decode(),
        "align": {b"half_pixel": "center", b"align_corners": "corners"}[grid],
        "antialias": attributes.get("antialias", 0),
    }
    if "scales" in inputs:
        options["scale"] = np.ones(expected.ndim, np.float32)
        options["scale"][attributes.get("axes", slice(None))] = inputs["scales"]
    else:
        options["size"] = expected.shape
    return inputs["X"], options, expected


def test_every_resize_case_is_listed_once(cases):
    listed = EXPRESSED + [name for names in NOT_EXPRESSED.values() for name in names]
    published = [name for name in cases if name.startswith("test_resize_")]
    assert sorted(f"test_resize_{name}" for name in listed) == sorted(published)


@pytest.mark.parametrize("name", EXPRESSED)
def test_resize_case(cases, name):
    x, options, expected = as_call(cases[f"test_resize_{name}"])
    assert_allclose(rs.resize(x, **options), expected, rtol=0, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", NOT_EXPRESSED[TIES])
def test_a_case_with_ties_agrees_in_a_mirror(cases, name):
    x, options, expected = as_call(cases[f"test_resize_{name}"])
    assert_array_equal(np.flip(rs.resize(np.flip(x), **options)), expected)


def test_upsample_case(cases):
    x, options, expected = as_call(cases["test_upsample_nearest"])
    assert_array_equal(rs.resize(x, **options | {"align": "origin"}), expected)
