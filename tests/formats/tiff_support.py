"""TIFFs with descriptions that tifffile would not write, and what the command makes of them."""

import numpy as np
import tifffile
from support import succeed

OME_START = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'


def numbered(count, dtype="uint16"):
    """Planes of 6x8, each filled with its number."""
    return np.arange(count, dtype=dtype)[:, None, None] + np.zeros((6, 8), dtype)


def write_pages(path, planes, description=None, **how):
    """Each page is followed by the next one's directory, and the first has the description."""
    with tifffile.TiffWriter(path, bigtiff=how.pop("bigtiff", False), ome=False) as file:
        for number, plane in enumerate(planes):
            first = description.encode() if description and number == 0 else None
            file.write(plane, description=first, metadata=None, contiguous=False, **how)
    return path


def ome_image(inside="<TiffData/>", order="XYCZT", **attributes):
    sizes = {"SizeX": 8, "SizeY": 6, "SizeZ": 1, "SizeC": 1, "SizeT": 1, "Type": "uint16"}
    spelled = " ".join(f'{key}="{value}"' for key, value in (sizes | attributes).items())
    return (
        f'<Image ID="Image:0"><Pixels DimensionOrder="{order}" {spelled}>{inside}</Pixels></Image>'
    )


def ome_xml(*images, uuid="own"):
    return f'<?xml version="1.0" encoding="UTF-8"?>{OME_START.format(uuid)}{"".join(images)}</OME>'


def imagej_header(**entries):
    return "ImageJ=1.53t\n" + "".join(f"{key}={value}\n" for key, value in entries.items())


def rewritten(source, *options, name="out.tif"):
    """The record of a copy of the image, with its warnings as one text."""
    output = source.parent / name
    record = succeed("up3d", source, "--scale", 1, "-o", output, "--force", *options)
    return record | {"warnings": " ".join(record["warnings"])}


def plane_numbers(record):
    """The output's axes before Y, and the number that fills each plane."""
    with tifffile.TiffFile(record["output"]) as file:
        return file.series[0].axes[:-2], file.asarray()[..., 0, 0].tolist()
