"""DICOM files for tests, written by pydicom and compressed by imagecodecs. Arrays are ...ZYX."""

import zlib
from pathlib import Path

import imagecodecs
import nibabel as nib
import numpy as np
from pydicom import Dataset, dcmwrite, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from support import succeed

NAME, PATIENT_ID, DATE, ROOT_UID = "Zzyzx", "ID7351942", "19870623", "1.2.826.0.1.3680043.8.498.77"
AXIAL = (1, 0, 0, 0, 1, 0)
OBLIQUE = (0.36, 0.48, 0.8, -0.8, 0.6, 0)
ORIGIN = np.array([10.0, -20.0, 30.0])
PIXEL_X, PIXEL_Y, STEP = 0.5, 0.75, 2.0
JPEG_XL, DEFLATED_FRAMES = "1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.8.1"


def _unsigned(frame):
    return frame.view(f"u{frame.itemsize}")


def _run_lengths(frame):
    planes = frame.astype(frame.dtype.newbyteorder(">")).view("u1").reshape(*frame.shape[:2], -1)
    segments = [imagecodecs.packbits_encode(plane.tobytes()) for plane in planes.transpose(2, 0, 1)]
    segments = [segment + b"\0" * (len(segment) % 2) for segment in segments]
    starts = 64 + np.cumsum([0, *map(len, segments[:-1])])
    head = np.array([len(segments), *starts, *[0] * (15 - len(segments))], "<u4")
    return head.tobytes() + b"".join(segments)


ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(
        _unsigned(frame), lossless=True, predictor=1, bitspersample=8 * frame.itemsize
    ),
    uid.JPEGLossless: lambda frame: imagecodecs.jpeg8_encode(
        _unsigned(frame), lossless=True, predictor=6, bitspersample=8 * frame.itemsize
    ),
    uid.JPEGLSLossless: lambda frame: imagecodecs.jpegls_encode(_unsigned(frame)),
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="J2K"),
    uid.HTJ2KLossless: lambda frame: imagecodecs.htj2k_encode(frame, reversible=True),
    uid.RLELossless: _run_lengths,
    JPEG_XL: lambda frame: imagecodecs.jpegxl_encode(_unsigned(frame), lossless=True, effort=1),
    DEFLATED_FRAMES: lambda frame: zlib.compress(frame.tobytes(), wbits=-15),
    "1.2.840.10008.1.2.1.98": np.ndarray.tobytes,
}


def item(**elements):
    """Sequences have no stated length, as most scanners write them. None leaves an element out."""
    dataset = Dataset()
    dataset.is_undefined_length_sequence_item = True
    for keyword, value in elements.items():
        if value is not None:
            setattr(dataset, keyword, list(value) if isinstance(value, tuple) else value)
            dataset[keyword].is_undefined_length = keyword.endswith("Sequence")
    return dataset


def write(path, frames, syntax=uid.ExplicitVRLittleEndian, fragments=1, **elements):
    """`frames` is one grey plane, or any number of planes that are grey or RGB."""
    frames = np.ascontiguousarray(frames[None] if frames.ndim == 2 else frames)
    bits, is_colour = 8 * frames.itemsize, frames.ndim == 4
    defaults = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": f"{ROOT_UID}.{zlib.crc32(str(path).encode())}",
        "SeriesInstanceUID": f"{ROOT_UID}.{elements.get('SeriesNumber', 1)}",
        "SeriesNumber": 1,
        "ImageType": ("ORIGINAL", "PRIMARY", "AXIAL"),
        "Modality": "CT",
        "PatientName": f"{NAME}^{NAME}",
        "PatientID": PATIENT_ID,
        "StudyDate": DATE,
        "SeriesDescription": NAME,
        "ReferencedImageSequence": [item(Rows=99, ReferencedSOPInstanceUID=ROOT_UID)],
        "NumberOfFrames": len(frames) if len(frames) > 1 else None,
        "Rows": frames.shape[1],
        "Columns": frames.shape[2],
        "SamplesPerPixel": 3 if is_colour else 1,
        "PlanarConfiguration": 0 if is_colour else None,
        "PhotometricInterpretation": "RGB" if is_colour else "MONOCHROME2",
        "PixelSpacing": (PIXEL_Y, PIXEL_X),
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": elements.get("BitsStored", bits) - 1,
        "PixelRepresentation": int(frames.dtype.kind == "i"),
    }
    is_big = syntax == uid.ExplicitVRBigEndian
    if syntax in ENCODERS:
        encoded = [bytes(ENCODERS[syntax](frame)) for frame in frames]
        defaults["PixelData"] = encapsulate(encoded, fragments, has_bot=False)
    else:
        defaults["PixelData"] = (frames.byteswap() if is_big else frames).tobytes()
    dataset = item(**defaults | elements)
    if "PixelData" in dataset:
        is_encapsulated = dataset.PixelData.startswith(b"\xfe\xff\x00\xe0")
        dataset["PixelData"].is_undefined_length = is_encapsulated
        dataset["PixelData"].VR = "OB" if is_encapsulated or bits == 8 else "OW"
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength = 0
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_implicit = syntax == uid.ImplicitVRLittleEndian
    dcmwrite(path, dataset, implicit_vr=is_implicit, little_endian=not is_big, force_encoding=True)
    return path


def normal_of(orientation):
    return np.cross(orientation[:3], orientation[3:])


def position(depth, orientation=AXIAL):
    return tuple((ORIGIN + depth * normal_of(orientation)).round(6).tolist())


def write_series(folder, volume, name="{}.dcm", orientation=AXIAL, depths=None, **elements):
    """A function in place of a value is given the slice's index. Names count downwards."""
    paths = []
    for z, plane in enumerate(volume):
        own = {
            "ImageOrientationPatient": orientation,
            "ImagePositionPatient": position(depths[z] if depths else STEP * z, orientation),
            "InstanceNumber": len(volume) - z,
            "SliceThickness": 7,
        }
        own |= {key: value(z) if callable(value) else value for key, value in elements.items()}
        paths.append(write(Path(folder, name.format(len(volume) - z)), plane, **own))
    return paths


def affine_of(orientation=AXIAL, column=None):
    """By the standard's equation C.7.6.2.1-1, with LPS turned into RAS."""
    x, y = np.array(orientation[:3]) * PIXEL_X, np.array(orientation[3:]) * PIXEL_Y
    z = STEP * normal_of(orientation) if column is None else column
    return np.diag([-1, -1, 1, 1]) @ np.vstack([np.column_stack([x, y, z, ORIGIN]), [0, 0, 0, 1]])


def converted(*arguments):
    """The NIfTI that `convert` makes in the working folder."""
    succeed("convert", *arguments, "-o", "converted.nii", "--force")
    return nib.Nifti1Image.from_bytes(Path("converted.nii").read_bytes())


def values(*arguments):
    return converted(*arguments).get_fdata().T
