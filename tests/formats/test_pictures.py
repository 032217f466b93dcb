"""PNG, JPEG and BMP, against Pillow and imagecodecs."""

import io
import struct
import subprocess
import sys
import tracemalloc
import zlib

import imagecodecs
import nibabel as nib
import numpy as np
import pytest
import tifffile
from files import save
from formats.outcomes import result_or_message
from formats.readings import check_reading, damaged_copies, expected_of, read
from PIL import Image, ImageCms, ImageFile, ImageOps, PngImagePlugin
from support import fail, random_array, succeed

RGB = random_array((12, 16, 3), "uint8")
GREY = RGB[..., 0]
COLOURS = [0, 0, 0, 200, 10, 20, 5, 250, 30, 90, 90, 255]


def saved(path, pixels, palette=None, **options):
    picture = Image.fromarray(pixels)
    if palette:
        picture.putpalette(palette)
    picture.save(path, **options)
    return path


def opened(path):
    return Image.open(io.BytesIO(path.read_bytes()))


def converted(source, *options, name="out.png"):
    output = source.parent / name
    record = succeed("convert", source, "-o", output, "--force", *options)
    return output, " ".join(record["warnings"])


def png_of(path, header, rows, **chunks):
    """A file of any kind, from its size, bits, colour type, interlacing and filtered rows."""
    width, height, bits, kind, interlacing = header
    every = {"IHDR": struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, interlacing)}
    every |= chunks | {"IDAT": zlib.compress(rows), "IEND": b""}
    content = b"\x89PNG\r\n\x1a\n"
    for name, data in every.items():
        named = name.encode() + data
        content += len(data).to_bytes(4) + named + zlib.crc32(named).to_bytes(4)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    "name", ["grey16.png", "rgb16.png", "palette_trns.png", "exif_6.jpg", "top_down.bmp"]
)
def test_real_files(samples, tmp_path, name):
    path, expected = samples / "picture" / name, expected_of(samples, f"picture/{name}")
    image, voxels, _ = read(path)
    check_reading(image, voxels, expected, 0.1 if name.endswith(".jpg") else 1e-6)
    assert image.is_labels == ("mean_rgb" in expected)
    record = succeed("convert", path, "-o", f"{tmp_path}/")
    assert not record["warnings"]
    with Image.open(record["output"]) as ours, Image.open(path) as theirs:
        assert ours.format == "PNG"
        np.testing.assert_array_equal(ours, theirs)
        np.testing.assert_array_equal(ours.convert("RGBA"), theirs.convert("RGBA"))
        assert ours.getexif().get(274) == expected.get("exif_orientation")


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_every_type_there_and_back_in_many_bands(tmp_path, dtype, count):
    # Smooth rows make the encoder choose among all its filters.
    steps = random_array((1200 // count, 1000, count), dtype) % 4
    pixels = steps.cumsum(axis=1, dtype=dtype).cumsum(axis=0, dtype=dtype)
    path = tmp_path / "a.png"
    path.write_bytes(imagecodecs.png_encode(pixels, level=1))
    image, voxels, _ = read(path)
    np.testing.assert_array_equal(voxels[0], pixels)
    assert (image.is_rgb, image.straight_alpha) == (count > 2, {2: 1, 4: 3}.get(count))
    whole = converted(path)[0].read_bytes()
    np.testing.assert_array_equal(imagecodecs.png_decode(whole), pixels.squeeze())
    assert converted(path, "--memory", "4M", "--threads", 1)[0].read_bytes() == whole


@pytest.mark.parametrize("interlacing", [0, 1])
@pytest.mark.parametrize(
    ("bits", "kind"), [(1, 0), (2, 0), (4, 0), (1, 3), (2, 3), (4, 3), (8, 6), (16, 0)]
)
def test_packed_and_interlaced_files_read_as_in_pillow(tmp_path, bits, kind, interlacing):
    grid, rng = np.empty((11, 13)), np.random.default_rng(0)
    starts = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = b""
    for top, left, down, across in [*starts, (1, 0, 2, 1)] if interlacing else [(0, 0, 1, 1)]:
        for row in grid[top::down, left::across]:
            length = -(-len(row) * bits * (4 if kind == 6 else 1) // 8)
            rows += bytes([rng.integers(5)]) + rng.bytes(length)
    palette = {"PLTE": rng.bytes(3 << bits)} if kind == 3 else {}
    path = png_of(tmp_path / "a.png", (13, 11, bits, kind, interlacing), rows, **palette)
    image, voxels, _ = read(path)
    wanted = np.asarray(opened(path))
    np.testing.assert_array_equal(voxels.squeeze(), wanted)
    assert (voxels.dtype, image.is_labels) == (wanted.dtype, bits == 1 or kind == 3)
    again = opened(converted(path)[0])
    assert again.mode == opened(path).mode
    np.testing.assert_array_equal(again, wanted)


@pytest.mark.parametrize(
    ("pixels", "key"), [(GREY, int(GREY[1, 2])), (RGB, tuple(RGB[1, 2].tolist()))]
)
def test_a_transparent_colour_becomes_an_alpha(tmp_path, pixels, key):
    path = saved(tmp_path / "a.png", pixels, transparency=key)
    ours = opened(converted(path)[0])
    np.testing.assert_array_equal(ours, opened(path).convert(ours.mode))
    assert ours.getpixel((2, 1))[-1] == 0


def test_a_hidden_colour_does_not_bleed(tmp_path):
    path = saved(tmp_path / "a.png", np.array([[[200, 255], [0, 0]]] * 2, "uint8"))
    output = succeed("resize", path, "--scale", "1/2", "--method", "area")["output"]
    with Image.open(output) as picture:
        assert picture.getpixel((0, 0)) == (200, 128)


def test_a_palette_holds_labels_and_passes_through_tiff(tmp_path):
    labels = (GREY % 2 * 3).astype("uint8")
    path = saved(tmp_path / "a.png", labels, COLOURS, transparency=0)
    record = succeed("resize", path, "--scale", 3, "-o", tmp_path / "b.png")
    larger = opened(tmp_path / "b.png")
    assert (record["method"], np.unique(larger).tolist()) == ("label", [0, 3])
    assert (larger.getpalette()[:12], larger.info["transparency"]) == (COLOURS, 0)
    tiff, warnings = converted(path, name="a.tif")
    assert "palette's transparency" in warnings
    np.testing.assert_array_equal(
        opened(tiff).convert("RGB"), opened(path).convert("RGBA").convert("RGB")
    )
    back, warnings = converted(tiff)
    assert (opened(back).getpalette()[:12], warnings) == (COLOURS, "")


def test_labels_without_a_palette_stay_labels_and_a_ramp_of_greys_is_none(tmp_path):
    output, _ = converted(saved(tmp_path / "a.png", GREY), "--labels")
    assert opened(output).mode == "L" and succeed("info", output)["labels"]
    inverted = [255 - grey for grey in range(256) for _ in "RGB"]
    path = saved(tmp_path / "ramp.png", GREY, inverted)
    assert not succeed("info", path)["labels"]
    np.testing.assert_array_equal(opened(converted(path)[0]).convert("L"), 255 - GREY)


@pytest.mark.parametrize("extension", [".png", ".jpg", ".bmp"])
def test_resolution(tmp_path, extension):
    def spacing(dpi):
        return succeed("info", saved(tmp_path / f"a{extension}", GREY, dpi=dpi))["spacing"]

    assert spacing((254, 508)) == [0.1, 0.05]
    assert spacing((72, 72)) is None and spacing((96, 96)) is None


@pytest.mark.parametrize("size", [0.1, 0.0003, 3, 25.4 / 72, 30_000])
def test_a_pixel_size_is_written_exactly(tmp_path, size):
    output, warnings = converted(saved(tmp_path / "a.png", GREY), "--input-spacing", f"{size}mm")
    assert succeed("info", output)["spacing"] == pytest.approx([size] * 2, rel=1e-12)
    dpi = opened(output).info.get("dpi", (0,))[0]
    assert (dpi, warnings) == (pytest.approx(25.4 / size, abs=0.013), "")


def test_pixels_that_have_only_a_shape(tmp_path):
    shape = struct.pack(">IIB", 2, 1, 0)
    path = png_of(tmp_path / "a.png", (2, 2, 8, 0, 0), bytes(6), pHYs=shape)
    assert succeed("resize", path, "--spacing", "iso")["shape"] == [2, 4]
    assert opened(converted(path)[0]).info["aspect"] == (2, 1)


def test_a_picture_as_a_reference(tmp_path):
    reference = saved(tmp_path / "ref.png", GREY[:4, :6], dpi=(127, 127))
    source = saved(tmp_path / "a.png", GREY.repeat(2, 0).repeat(2, 1), dpi=(254, 254))
    succeed("resize", source, "--like", reference, "--method", "area", "-o", tmp_path / "b.png")
    np.testing.assert_array_equal(opened(tmp_path / "b.png"), GREY[:4, :6])


@pytest.mark.parametrize("name", ["out.png", "out.tif", "out.ome.tif"])
def test_orientation_and_profile_stay_and_what_names_a_person_goes(tmp_path, name):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({274: 3, 315: "the artist"})
    text.add_text("Author", "the artist")
    for source in ("a.jpg", "a.png"):
        more = {"pnginfo": text, "comment": "the artist"}
        path = saved(tmp_path / source, RGB, exif=exif, icc_profile=profile, **more)
        output, warnings = converted(path, name=name)
        assert b"artist" not in output.read_bytes() and "EXIF, text" in warnings
        back = opened(converted(output, name="back.png")[0])
        assert (back.info["icc_profile"], dict(back.getexif())) == (profile, {274: 3})
        np.testing.assert_array_equal(back, opened(path))
    grey, warnings = converted(path, "--channel", 1)
    assert "icc_profile" not in opened(grey).info and "ICC profile" in warnings


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_upright(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = saved(tmp_path / "a.png", RGB, exif=exif, dpi=(254, 508))
    image, voxels, _ = read(path, upright=True)
    np.testing.assert_array_equal(voxels[0], ImageOps.exif_transpose(opened(path)))
    assert image.spacing[:2] == ((0.1, 0.05) if orientation < 5 else (0.05, 0.1))
    assert not image.metadata_only


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("how", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_jpeg_reads_as_in_pillow_whatever_its_name(tmp_path, mode, how):
    path = tmp_path / "a.png"
    Image.fromarray(random_array((40, 50, 3), "uint8")).convert(mode).save(path, "JPEG", **how)
    path.write_bytes(path.read_bytes() + b"a camera's own data")
    _, voxels, warnings = read(path)
    np.testing.assert_array_equal(
        voxels.squeeze(), opened(path).convert(mode.replace("CMYK", "RGB"))
    )
    assert ("CMYK" in warnings) == (mode == "CMYK")


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_bmp_reads_as_in_pillow(tmp_path, mode):
    Image.fromarray(random_array((9, 21, 3), "uint8")).convert(mode).save(tmp_path / "a.bmp")
    image, voxels, _ = read(tmp_path / "a.bmp")
    np.testing.assert_array_equal(voxels.squeeze(), opened(tmp_path / "a.bmp"))
    assert image.is_labels == (mode in "1P")


def test_bmp_with_runs_and_with_a_byte_for_each_bit(tmp_path):
    def bmp(compression, palette, data):
        start, path = 54 + len(palette), tmp_path / "a.bmp"
        fields = (start + len(data), start, 40, 4, 2, 1, 8, compression, len(palette) // 4)
        path.write_bytes(struct.pack("<2sI4xIIiiHHI12xI4x", b"BM", *fields) + palette + data)
        return path

    colours, runs = bytes(range(12)), bytes([3, 1, 1, 2, 0, 0, 4, 2, 0, 1])
    assert read(bmp(1, colours, runs))[1].squeeze().tolist() == [[2, 2, 2, 2], [1, 1, 1, 2]]
    assert result_or_message(bmp(1, colours, runs[:6]), ".png") is None
    mask = read(bmp(0, bytes(4) + b"\xff\xff\xff\0", bytes([0, 1, 1, 0, 1, 0, 0, 0])))[1]
    assert mask.squeeze().tolist() == [[1, 0, 0, 0], [0, 1, 1, 0]]


@pytest.mark.parametrize("extension", [".png", ".jpg", ".bmp"])
def test_damage_is_an_error_even_where_pillow_is_told_to_allow_it(tmp_path, monkeypatch, extension):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    path = saved(tmp_path / f"a{extension}", random_array((40, 48, 3), "uint8"))
    data = path.read_bytes()
    half = data[: len(data) // 2]
    for content in (b"", data[:30], half, data[:-2], half + data[-12:], half.ljust(len(data) - 1)):
        path.write_bytes(content)
        assert result_or_message(path, ".png") is None
    path.write_bytes(data)
    results = [result_or_message(copy, ".png") for copy in damaged_copies(path)]
    assert None in results and (extension != ".png" or results == [None] * len(results))


def test_a_png_that_claims_more_than_it_holds(tmp_path):
    short = png_of(tmp_path / "a.png", (2, 3, 8, 3, 0), bytes(6), PLTE=bytes(COLOURS))
    assert "fewer rows" in fail("convert", short)
    assert "claims" in fail("info", png_of(short, (900_000, 900_000, 8, 0, 0), bytes(6)))


def test_what_png_cannot_hold_is_refused_with_a_cure_that_works(tmp_path):
    data = random_array((2, 3, 4, 5, 6), "int16")
    path = save(tmp_path / "a.nii", data, np.diag([-0.5, 0.25, 2, 1]))
    message = fail("convert", path, "-o", tmp_path / "a.png")
    assert all(option in message for option in ("--crop : : N:N+1", "--time", "--channel"))
    plane = ("--crop", ":", ":", "3:4", "--time", 2, "--channel", 1)
    message = fail("convert", path, *plane, "-o", tmp_path / "a.png")
    assert "int16" in message and "--dtype" in message and "--rescale" in message
    output, warnings = converted(path, *plane, "--dtype", "uint16", "--rescale", -32768, 32767)
    np.testing.assert_array_equal(opened(output), data[1, 2, 3].astype(int) + 32768)
    assert "slice spacing, position, orientation" in warnings
    assert succeed("info", output)["spacing"] == [0.5, 0.25]

    scaled = nib.Nifti1Image(GREY.T, np.eye(4))
    scaled.header.set_slope_inter(2, 10)
    nib.save(scaled, path)
    assert "scaled uint8" in fail("convert", path, "-o", tmp_path / "a.png")
    output, _ = converted(path, "--dtype", "uint16")
    np.testing.assert_array_equal(opened(output), GREY.astype(int) * 2 + 10)
    inks = tmp_path / "inks.tif"
    tifffile.imwrite(inks, np.zeros((4, 5, 4), "uint8"), photometric="separated")
    assert "--channel" in fail("convert", inks, "-o", tmp_path / "a.png")


@pytest.mark.parametrize("extension", [".png", ".jpg", ".bmp"])
def test_a_folder_of_slices(tmp_path, extension):
    (tmp_path / "slices").mkdir()
    paths = [
        saved(tmp_path / f"slices/s{z + 9}{extension}", random_array((20, 30), "uint8", z))
        for z in range(3)
    ]
    output, _ = converted(tmp_path / "slices", "--stack", "--orient", "X,Z,Y", name="a.tif")
    np.testing.assert_array_equal(tifffile.imread(output), np.stack([*map(opened, paths)], axis=1))


def test_a_picture_past_pillows_guard_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1 << 20)
    row = b"\0" + bytes(range(250)) * 32
    path = png_of(tmp_path / "a.png", (8000, 6000, 8, 0, 0), row * 6000)
    converted(saved(tmp_path / "warm_up.png", GREY))
    tracemalloc.start()
    output, warnings = converted(path, "--memory", "8M", "--device", "cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and not warnings and Image.MAX_IMAGE_PIXELS == 1 << 20
    assert (imagecodecs.png_decode(output.read_bytes()) == list(row[1:])).all()


def test_writing_a_png_imports_none_of_the_readers_libraries(tmp_path):
    arguments = ["convert", str(save(tmp_path / "a.tif", GREY)), "-o", str(tmp_path / "a.png")]
    script = f"""
import sys
from resample_cli.cli.app import invoke
sys.exit(invoke({arguments}) or len({{"PIL", "h5py", "nd2", "liffile"}} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_a_png_names_the_channel_that_it_cannot_hold(tmp_path):
    source, metadata = tmp_path / "a.ome.tif", {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(source, np.zeros((2, 5, 6), np.uint8), metadata=metadata)
    record = succeed("convert", source, "--channel", "GFP", "-o", tmp_path / "a.png")
    assert "PNG cannot hold the channel names (GFP)." in record["warnings"]
