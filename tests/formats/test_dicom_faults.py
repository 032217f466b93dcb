"""Damaged DICOM is an error, and nothing about a patient gets out."""

import gzip
import logging
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from files import listing
from formats.dicom_support import (
    DATE,
    ENCODERS,
    NAME,
    PATIENT_ID,
    ROOT_UID,
    write,
    write_series,
)
from pydicom import uid
from pydicom.encaps import encapsulate
from support import fail, random_array, run, succeed

VOLUME = random_array((3, 16, 16), "int16")
TELLING_NAME = f"{NAME}.CT.{{}}.{DATE}.IMA"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_tells_nothing(text):
    assert not [each for each in (NAME, PATIENT_ID, DATE, ROOT_UID) if each in text], text


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.JPEGLosslessSV1])
def test_the_last_slice_cut_anywhere_is_never_dropped_in_silence(syntax):
    last = write_series("s", VOLUME, "IM{}", syntax=syntax)[-1]
    whole = last.read_bytes()
    for size in [0, *range(100, len(whole) - 8, 13)]:
        last.write_bytes(whole[:size])
        outcome = run("convert", "s", "--dry-run")
        is_between_elements = "end without any pixels" in outcome.stderr
        assert is_between_elements or (outcome.code == 1 and "its file IM1 " in outcome.stderr)


@pytest.mark.parametrize("syntax", ENCODERS)
def test_a_frame_that_ends_early_is_an_error(syntax):
    frame = bytes(ENCODERS[syntax](VOLUME[0]))
    write("a.dcm", VOLUME[0], syntax, PixelData=encapsulate([frame[: len(frame) * 2 // 3]]))
    assert "cannot be decoded" in fail("convert", "a.dcm")
    assert listing(Path()) == ["a.dcm"]


def test_a_jpeg_that_ends_early_but_properly_is_an_error():
    frame = ENCODERS[uid.JPEGLosslessSV1](VOLUME[0])[:300] + b"\xff\xd9"
    write("a.dcm", VOLUME[0], uid.JPEGLosslessSV1, PixelData=encapsulate([frame]))
    assert "cannot be decoded" in fail("convert", "a.dcm")


@pytest.mark.parametrize(
    ("elements", "reason"),
    [
        ({"Rows": 60000, "Columns": 60000}, "header calls for 7,200,000,000"),
        ({"Rows": 8}, "header calls for 256"),
        ({"Rows": 0}, "no shape"),
        ({"NumberOfFrames": 2_000_000_000}, "claims over"),
        ({"NumberOfFrames": 2, "syntax": uid.RLELossless}, "holds 1 of the 2 frames"),
        ({"Rows": 8, "Columns": 32, "syntax": uid.JPEG2000Lossless}, "cannot be decoded"),
        ({"BitsAllocated": 12}, "samples of 12 bits"),
        ({"syntax": uid.MPEG2MPML, "PixelData": encapsulate([b"film"])}, "MPEG2"),
        ({"NumberOfFrames": 4, "Rows": 4, "TotalPixelMatrixColumns": 32}, "whole slide"),
        ({"ImagePositionPatient": (0, 0, 0), "ImageOrientationPatient": (1, 0, 0) * 2}, "angle"),
    ],
)
def test_a_header_that_cannot_be_followed_says_why(elements, reason):
    assert reason in fail("convert", write("a.dcm", VOLUME[0], **elements))


def test_damage_to_the_pixels_of_another_series_is_no_obstacle():
    write_series("s", VOLUME)
    other = write("s/other.dcm", VOLUME[0], SeriesNumber=2)
    os.truncate(other, other.stat().st_size - 100)
    assert succeed("convert", "s")["shape"] == [16, 16, 3]
    assert "its file 4 of 4 (in order of name) is cut short" in fail("info", "s", "--series", 1)


def test_a_slice_that_cannot_be_opened_is_reported_without_its_name():
    path = write_series("s", VOLUME, TELLING_NAME)[0]
    path.unlink()
    path.symlink_to("never fetched")
    message = fail("convert", "s")
    assert "cannot read its file 3 of 3" in message
    assert_tells_nothing(message)
    assert "there is no such file" in fail("convert", "missing.dcm")


@pytest.mark.parametrize("extension", [".nii.gz", ".ome.tif", ".tif", ".ome.zarr"])
def test_outputs_and_reports_tell_nothing(extension):
    write_series("s", VOLUME, TELLING_NAME)
    write_series("s", VOLUME[:2], f"b{TELLING_NAME}", SeriesNumber=2)
    for command in ("info", "s"), ("convert", "s", "-o", f"out/{{stem}}{extension}"):
        outcome = run(*command, "--json")
        assert outcome.code == 0
        assert_tells_nothing(outcome.stdout + outcome.stderr)
    for path in filter(Path.is_file, Path("out").rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert_tells_nothing(f"{path} {content}")


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.JPEGLSLossless])
def test_a_garbled_header_gets_a_sentence_that_tells_nothing(syntax, caplog):
    path = write_series("s", VOLUME[:2], TELLING_NAME, syntax=syntax, RescaleSlope=1.5)[0]
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    caplog.set_level(logging.WARNING)
    for _ in range(120):
        garbled, at = bytearray(whole), rng.integers(132, len(whole) - 500)
        patch = NAME.encode() if rng.integers(2) else rng.bytes(1)
        garbled[at : at + len(patch)] = patch
        path.write_bytes(garbled)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            outcome = run("info", "s", "--json")
        assert "unexpected" not in outcome.stderr and not caught
        assert_tells_nothing(outcome.stdout + outcome.stderr + caplog.text)
