"""Which DICOM files make an image, in what order, and where it stands."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from files import levels, load, save
from formats.dicom_support import (
    AXIAL,
    OBLIQUE,
    ORIGIN,
    ROOT_UID,
    STEP,
    affine_of,
    converted,
    item,
    position,
    values,
    write,
    write_series,
)
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid
from support import fail, random_array, run, succeed

VOLUME = random_array((4, 5, 6), "int16")
FILM = random_array((3, 4, 5, 6), "int16", seed=1)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("orientation", [AXIAL, OBLIQUE, (0, 1, 0, 0, 0, -1), (-1, 0, 0, 0, 1, 0)])
def test_a_series_stands_where_the_standard_and_simpleitk_put_it(orientation):
    write_series("s", VOLUME, orientation=orientation, RescaleSlope=2, RescaleIntercept=-5)
    image = converted("s")
    assert_allclose(image.affine, affine_of(orientation), atol=1e-5)
    assert_allclose(image.get_qform(), image.affine, atol=1e-3)
    assert image.get_data_dtype() == np.int16 and image.header.get_xyzt_units()[0] == "mm"
    assert image.header["sform_code"] == image.header["qform_code"] == 1
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames("s"))
    ours = sitk.ReadImage("converted.nii")
    assert_array_equal(sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(theirs))
    for corner in (0, 0, 0), (5, 4, 3):
        places = [each.TransformIndexToPhysicalPoint(corner) for each in (ours, theirs)]
        assert_allclose(*places, atol=1e-4)


def test_a_tilt_is_shear_which_deoblique_undoes():
    tilted = (1, 0, 0, 0, 0.96, -0.28)
    rows, slices = np.arange(20)[None, :, None], np.arange(12)[:, None, None]
    heights = np.broadcast_to(100 * (STEP * slices - 0.28 * 0.75 * rows), (12, 20, 3))
    on_table = {"ImagePositionPatient": lambda z: position(STEP * z), "GantryDetectorTilt": -16}
    write_series("s", heights.round().astype(np.int16), orientation=tilted, **on_table)
    assert_allclose(converted("s").affine, affine_of(tilted, [0, 0, STEP]), atol=1e-6)
    upright = converted(succeed("resize", "s", "--deoblique")["output"])
    assert_array_equal(upright.affine[:3, :3], np.diag([-0.5, -0.75, STEP]))
    expected = 100 * (upright.affine[2, 3] + STEP * 6 - ORIGIN[2])
    assert_allclose(upright.get_fdata()[1, 2:-2, 6], expected, atol=1)


def test_rounded_directions_and_positions_are_no_shear():
    exact = np.linalg.qr(random_array((3, 3), "float64"))[0][:, :2].T.ravel()
    rounded = {
        "ImageOrientationPatient": tuple(exact.round(4).tolist()),
        "ImagePositionPatient": lambda z: tuple(np.round(position(STEP * z, exact), 2).tolist()),
    }
    write_series("s", VOLUME, **rounded)
    assert succeed("info", "s")["is_sheared"] is False
    image = converted("s")
    assert image.header["qform_code"] > 0
    assert_allclose(image.affine, affine_of(exact), atol=5e-3)


def test_positions_with_one_decimal_are_even():
    write_series("s", np.zeros((13, 2, 2), "u2"), depths=[round(z * 0.625, 1) for z in range(13)])
    assert_allclose(succeed("info", "s")["spacing"][2], 0.625)


@pytest.mark.parametrize(
    ("depths", "reason"),
    [
        ([0, 2, 8, 10], "as if 2 were missing after slice 1; copy the whole series again"),
        ([0, 1, 2, 3.1], "unevenly spaced, from 1 to 1.1 mm"),
        ([0, 5, 10, 15.5], "dcm2niix"),
        ([0, 0, 2, 4], "have 2 frames and others only 1"),
    ],
)
def test_slices_that_no_grid_holds_are_refused(depths, reason):
    write_series("s", VOLUME, depths=depths)
    assert reason in fail("convert", "s")


def test_a_slice_that_is_shifted_sideways_is_refused():
    write_series("s", VOLUME, ImagePositionPatient=lambda z: (3 * (z == 1), 0, z))
    assert "shifted sideways" in fail("convert", "s")


def test_a_mosaic_is_refused_and_the_other_series_are_named():
    write_series("s", VOLUME, ImageType=("ORIGINAL", "PRIMARY", "M", "ND", "MOSAIC"))
    write_series("s", VOLUME[:2], "b{}", SeriesNumber=2)
    message = fail("info", "s")
    assert "mosaic" in message and "dcm2niix" in message and "(0: 6x5x4, 1: 6x5x2)" in message
    assert_array_equal(values("s", "--series", 1), VOLUME[:2])


def test_series_are_counted_by_number_echo_and_type():
    magnitude, phase = ("ORIGINAL", "PRIMARY", "M"), ("ORIGINAL", "PRIMARY", "P")
    kinds = [(2, 1, phase, 2), (10, 1, magnitude, 4), (10, 1, phase, 4), (10, 2, magnitude, 3)]
    for index, (number, echo, image_type, depth) in enumerate(kinds):
        kind = {"SeriesNumber": number, "EchoNumbers": echo, "ImageType": image_type}
        write_series("s", VOLUME[:depth] // (index + 1), f"{9 - index}_{{}}", **kind)
    write("s/scout", np.zeros((99, 99), "u2"), ImageType=("ORIGINAL", "PRIMARY", "LOCALIZER"))
    write("s/report", VOLUME[0], SOPClassUID=uid.BasicTextSRStorage, PixelData=None)
    record = succeed("info", "s")
    assert record["series"] == [[6, 5, 2], [6, 5, 4], [6, 5, 4], [6, 5, 3]]
    (warning,) = record["warnings"]
    assert "4 images and only number 1" in warning
    assert_array_equal(values("s"), VOLUME // 2)
    for index, (*_, depth) in enumerate(kinds):
        assert_array_equal(values("s", "--series", index), VOLUME[:depth] // (index + 1))
    assert "images 0 to 3" in fail("info", "s", "--series", 4)


def test_echo_times_and_makers_words_part_only_frames_that_share_a_place():
    for time, volume in zip((20, 5), FILM, strict=False):
        write_series("echoes", volume, f"{time}_{{}}", EchoTime=time, EchoNumbers=1)
    assert_array_equal(values("echoes", "--series", 1), FILM[0])
    words = ("ORIGINAL", "PRIMARY", "AXIAL", "ADD")
    write_series("one", VOLUME, EchoTime=lambda z: 5 + z, ImageType=lambda z: words[: 3 + z % 2])
    assert_array_equal(values("one"), VOLUME)


def test_copies_are_dropped_but_slices_that_share_a_uid_are_not():
    paths = write_series("s", VOLUME, SOPInstanceUID=ROOT_UID)
    shutil.copy(paths[1], "s/copy.dcm")
    assert_array_equal(values("s"), VOLUME)


@pytest.mark.parametrize(
    "key", ["TemporalPositionIdentifier", "AcquisitionNumber", "InstanceNumber"]
)
def test_repeated_places_are_times(key):
    for time, volume in enumerate(FILM):
        order = {"InstanceNumber": 20 - time, key: 9 + time}
        write_series("s", volume, f"{5 - time}_{{}}", RepetitionTime=1500, **order)
    image = converted("s")
    assert_array_equal(image.get_fdata().T, FILM)
    assert (image.header.get_zooms()[3], image.header.get_xyzt_units()[1]) == (1.5, "sec")
    assert_array_equal(
        values("s", "--time", "1:", "--crop", "1:3", ":", "2:"), FILM[1:, 2:, :, 1:3]
    )


@pytest.mark.parametrize(
    ("key", "times", "seconds"),
    [
        ("TriggerTime", (0, 40, 80), 0.04),
        ("AcquisitionTime", ("115955", "120002.5", "120010"), 7.5),
        ("FrameReferenceTime", (0, 1000, 9000), None),
    ],
)
def test_a_short_repetition_time_is_not_the_frame_interval(key, times, seconds):
    for number, (time, volume) in enumerate(zip(times, FILM, strict=True)):
        timing = {"RepetitionTime": 4, "InstanceNumber": number, key: time}
        write_series("s", volume[:2], f"{number}_{{}}", **timing)
    assert succeed("info", "s")["frame_seconds"] == seconds


def test_each_diffusion_volume_has_one_gradient():
    for time, volume in enumerate(FILM):
        numbers = [(time + z) % 3 for z in range(4)]
        scan = {"InstanceNumber": numbers.__getitem__, "DiffusionBValue": 500.0 * time}
        write_series("s", volume, f"{time}_{{}}", **scan)
    assert_array_equal(values("s"), FILM)
    assert "diffusion gradients" in succeed("convert", "s")["warnings"][0]


def groups_of(time, z, **more):
    return item(
        FrameContentSequence=[item(TemporalPositionIndex=time + 1)],
        PlanePositionSequence=[item(ImagePositionPatient=position(STEP * z, OBLIQUE))],
        **more,
    )


def write_enhanced(path, frames, groups, **elements):
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=OBLIQUE)],
        PixelMeasuresSequence=[item(PixelSpacing=(0.75, 0.5), SpacingBetweenSlices=STEP)],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-7)]
        if "SegmentationType" not in elements
        else None,
    )
    enhanced = {
        "SOPClassUID": uid.EnhancedCTImageStorage,
        "PixelSpacing": None,
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": groups,
    }
    return write(path, frames, **enhanced | elements)


@pytest.mark.parametrize("states_lengths", [False, True])
@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless]
)
def test_an_enhanced_files_frames_are_sorted_and_their_own_groups_come_first(
    syntax, states_lengths
):
    order = np.random.default_rng(0).permutation(list(np.ndindex(3, 4))).tolist()
    doubled = {"PixelValueTransformationSequence": [item(RescaleSlope=2, RescaleIntercept=0)]}
    groups = [groups_of(time, z, **doubled if z == 1 else {}) for time, z in order]
    for group in groups if states_lengths else ():
        group.is_undefined_length_sequence_item = False
        group["PlanePositionSequence"].is_undefined_length = False
    write_enhanced("e", np.array([FILM[time, z] for time, z in order]), groups, syntax=syntax)
    expected = FILM - 7.0
    expected[:, 1] = FILM[:, 1] * 2.0
    image = converted("e")
    assert_array_equal(image.get_fdata().T, expected)
    assert_allclose(image.affine, affine_of(OBLIQUE), atol=1e-5)


def test_enhanced_files_of_one_volume_each_make_a_film():
    for time, volume in enumerate(FILM):
        write_enhanced(f"s/{9 - time}.dcm", volume, [groups_of(time, z) for z in range(4)])
    assert_array_equal(values("s"), FILM - 7.0)


def test_a_segmentations_segments_are_series_and_its_missing_slices_empty():
    masks = VOLUME > 0
    places = [(1, 0), (1, 3), (2, 1), (2, 2)]
    groups = [
        groups_of(0, z, SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment)])
        for segment, z in places
    ]
    frames = masks[[z for _, z in places]].astype(np.uint8)
    bits = {"BitsAllocated": 1, "BitsStored": 1, "SegmentationType": "BINARY"}
    packed = np.packbits(frames, bitorder="little").tobytes()
    write_enhanced("seg.dcm", frames, groups, PixelData=packed, **bits)
    assert_array_equal(values("seg.dcm", "--series", 0), masks * np.c_[[1, 0, 0, 1]][..., None])
    assert_array_equal(values("seg.dcm", "--series", 1), masks[1:3])
    assert succeed("info", "seg.dcm")["labels"]


PLACED = {"ImageOrientationPatient": AXIAL, "ImagePositionPatient": position(3 * STEP)}


@pytest.mark.parametrize(
    "elements",
    [
        {**PLACED, "GridFrameOffsetVector": (0, -2, -4, -6)},
        {**PLACED, "GridFrameOffsetVector": (36, 34, 32, 30)},
        {
            "DetectorInformationSequence": [item(**PLACED)],
            "SliceVector": (1, 2, 3, 4),
            "SpacingBetweenSlices": -2,
        },
    ],
)
def test_doses_and_nuclear_medicine_place_their_frames_from_the_first(elements):
    image = converted(write("stack.dcm", VOLUME[::-1], **elements))
    assert_array_equal(image.get_fdata().T, VOLUME)
    assert_allclose(image.affine, affine_of())


def test_a_cine_loop_is_times_unless_axes_says_otherwise():
    region = item(
        PhysicalUnitsXDirection=3,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=0.02,
        PhysicalDeltaY=0.03,
    )
    write("us", VOLUME, FrameTime=40, PixelSpacing=None, SequenceOfUltrasoundRegions=[region])
    record = succeed("info", "us")
    assert (record["axes"], record["frame_seconds"], record["orientation"]) == ("TYX", 0.04, None)
    assert_allclose(record["spacing"], [0.2, 0.3])
    record = succeed("info", "us", "--axes", "ZYX", "--input-spacing", 1, 2, 3)
    assert (record["shape"], record["spacing"]) == ([6, 5, 4], [1, 2, 3])
    assert_array_equal(values("us", "--axes", "ZT2YX"), VOLUME.reshape(2, 2, 5, 6).swapaxes(0, 1))
    assert "stored as TYX" in fail("info", "us", "--axes", "YXT")
    assert "its 4 frames into TZC" in fail("info", "us", "--axes", "TZC3YX")


def test_files_without_positions_are_images_of_their_own_unless_stacked():
    write_series("s", VOLUME, ImagePositionPatient=None)
    record = succeed("info", "s")
    assert record["series"] == [[6, 5]] * 4 and "--stack" in record["warnings"][0]
    assert_array_equal(values("s", "--stack"), VOLUME[::-1])
    assert succeed("info", "s", "--stack")["shape"] == [6, 5, 4]


def test_a_radiograph_keeps_its_values_and_doubts_its_size():
    sizes = {"PixelSpacing": None, "ImagerPixelSpacing": (0.2, 0.1)}
    write("1.2.840.5", VOLUME[0], PhotometricInterpretation="MONOCHROME1", **sizes)
    assert_array_equal(values("1.2.840.5"), VOLUME[0])
    record = succeed("resize", "1.2.840.5", "--spacing", 0.1)
    assert (record["output"], record["shape"]) == ("1.2.840.5_resize.nii.gz", [6, 10])
    assert "MONOCHROME1" in record["warnings"][0] and "detector" in record["warnings"][1]


def test_a_series_serves_every_command_and_as_a_partner():
    write_series("s", VOLUME, orientation=OBLIQUE)
    assert_array_equal(load(succeed("up3d", "s", "--scale", 2)["output"])[::2, ::2, ::2], VOLUME)
    assert_array_equal(levels(succeed("pyramid", "s", "--levels", 2)["output"])[0], VOLUME)
    back = succeed(
        "resize", "s_up3d.nii.gz", "--like", "s/", "--method", "nearest", "--preview", "qc.png"
    )
    assert_array_equal(load(back["output"]), VOLUME)
    mask = np.zeros(VOLUME.shape, np.uint8)
    mask[1:3, 2:4, 3:] = 1
    write_series("mask", mask, orientation=OBLIQUE)
    assert_array_equal(values("s", "--crop-to", "mask"), VOLUME[1:3, 2:4, 3:])
    assert "only level 0" in fail("info", "s", "--input-level", 1)
    save(Path("other/a.nii"), VOLUME)
    assert "it is a folder" in run("resize", "s", "--like", "other").stderr


@pytest.mark.parametrize("partner", ["s", "{dir}/s"])
@pytest.mark.parametrize(
    "job",
    ["resize --like", "warp -t ras:same.txt --like", "convert --crop-to", "info --crop-to"],
)
def test_a_partner_says_that_it_holds_several_series(job, partner):
    write_series("s", VOLUME, "a{}", SeriesNumber=1)
    write_series("s", VOLUME[:2], "b{}", SeriesNumber=2)
    np.savetxt("same.txt", np.eye(4))
    succeed("convert", "s", "--series", 1, "-o", "a.nii")
    record = succeed(*job.split(), partner, "a.nii")
    (warning,) = record["warnings"]
    assert warning.startswith(job.split()[-1])
    assert "s: it holds 2 images and only number 0 is read" in warning
