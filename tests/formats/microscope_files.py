"""Small ND2, CZI, LIF and Imaris files, laid out as their makers' programs lay them out."""

import struct
import zlib

import h5py
import imagecodecs
import numpy as np


def _nd2_item(name, value):
    """One entry of Nikon's binary metadata."""
    label = f"{name}\0".encode("utf-16-le")
    head = bytes([len(name) + 1]) + label
    if isinstance(value, dict):
        inside = b"".join(_nd2_item(*item) for item in value.items())
        sizes = struct.pack("<IQ", len(value), 1 + len(head) + 12 + len(inside))
        return b"\x0b" + head + sizes + inside + bytes(8 * len(value))
    if isinstance(value, str):
        return b"\x08" + head + f"{value}\0".encode("utf-16-le")
    code, kind = {bool: (1, "<?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return bytes([code]) + head + struct.pack(kind, value)


def time_loop(count, period_ms):
    times = {"dStart": 0.0, "dPeriod": period_ms, "dDuration": 0.0}
    return {"eType": 1, "uLoopPars": {"uiCount": count} | times}


def position_loop(count):
    points = {f"p{n}": {"dPosX": 1000.0 * n, "dPosY": 0.0} for n in range(count)}
    return {"eType": 2, "uLoopPars": {"uiCount": count, "Points": points}}


def z_loop(count, step):
    return {"eType": 4, "uLoopPars": {"uiCount": count, "dZStep": step}}


def write_nd2(path, frames, loops=(), channels=(("DAPI", 0xFF0000),), pixel=0.25, **how):
    """`frames` is frame, Y, X and component. A channel is a name and a colour as 0xBBGGRR."""
    count, height, width, components = frames.shape
    rows = frames.reshape(count, height, -1).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[-1] % 4)])
    bits, compression = 8 * frames.itemsize, how.get("compression", 2)
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": rows.shape[-1]}
    attributes |= {"uiComp": components, "uiBpcInMemory": bits, "uiBpcSignificant": bits}
    attributes |= {"uiSequenceCount": count, "eCompression": compression}
    planes = {
        f"a{n}": {"sDescription": name, "uiColor": bgr, "uiCompCount": components // len(channels)}
        | {"pFluorescentProbe": {"m_sName": name}}
        for n, (name, bgr) in enumerate(channels)
    }
    picture = {"bCalibrated": bool(pixel), "dCalibration": pixel or 1.0}
    picture["sPicturePlanes"] = {"uiCount": len(channels), "sPlaneNew": planes}
    chunks = {
        "ImageAttributesLV!": _nd2_item("SLxImageAttributes", attributes),
        "ImageMetadataSeqLV|0!": _nd2_item("SLxPictureMetadata", picture),
        "ImageTextInfoLV!": _nd2_item("SLxImageTextInfo", {"TextInfoItem_3": "the operator"}),
    }
    experiment = None
    for loop in reversed(loops):
        experiment = loop | ({"ppNextLevelEx": {"next": experiment}} if experiment else {})
    if experiment:
        chunks["ImageMetadataLV!"] = _nd2_item("SLxExperiment", experiment)
    for number in set(range(count)) - set(how.get("missing", ())):
        data = rows[number].tobytes()
        chunks[f"ImageDataSeq|{number}!"] = bytes(8) + (
            data if compression else zlib.compress(data)
        )

    def chunk(name, data, name_bytes=4072):
        head = struct.pack("<IIQ", 0x0ABECEDA, name_bytes, len(data))
        return head + name.encode().ljust(name_bytes, b"\0") + data

    content = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32)
    index = b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += chunk(name, data)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))
    return path


def write_old_nd2(path, frames, pixel, z_step):
    """A Z stack as it was stored before version 2: JPEG 2000 for each frame and channel."""

    def element(name, value):
        if isinstance(value, dict):
            return f"<{name}>{''.join(element(*item) for item in value.items())}</{name}>"
        kind = {str: "CLxStringW", int: "lx_int32", float: "double"}[type(value)]
        return f'<{name} runtype="{kind}" value="{value}"/>'

    count, height, width, channels = frames.shape
    plane = {"OpticalConfigName": "GFP", "Color": 0x00FF00, "CompCount": 1}
    planes = {"Count": channels, "CompCount": channels}
    planes["Plane"] = {f"a{number:02}": plane for number in range(channels)}
    loop = {"Count": count, "ZHome": 0.0, "ZStep": z_step, "ZLow": 0.0, "ZHigh": 1.0}
    texts = {
        b"VIMD": {"Calibration": pixel, "Calibrated": 1, "PicturePlanes": planes},
        b"AIM1": {"Type": 4, "LoopPars": loop},
    }
    size = struct.pack(">I4siihBB", 22, b"ihdr", height, width, 1, 15, 7)
    boxes = [(b"jP  ", b"\r\n\x87\n"), (b"jp2h", size), *[(b"VCAL", b"<a/>")] * count]
    boxes += [(name, element("variant", text).encode()) for name, text in texts.items()]
    for pixels in np.moveaxis(frames, -1, 1).reshape(-1, height, width):
        boxes.append((b"LUNK", imagecodecs.jpeg2k_encode(pixels, level=0, reversible=True)))
    content, index = b"", len(boxes).to_bytes(4)
    for name, data in boxes:
        index += struct.pack("<4s4sI4x", name, name, len(content))
        content += struct.pack(">I4s", 8 + len(data), name) + data
    end = struct.pack("<32sQ", b"LABORATORY IMAGING ND BOX MAP 00", len(index) + 40)
    path.write_bytes(content + index + end)
    return path


_LIF_AXES = {"X": 1, "Y": 2, "Z": 3, "T": 4, "E": 5, "M": 10}


def lif_image(stored, axes, steps=(), channels=None, more="", width=None):
    """`axes` names those of `stored`. Along C lie the channels, each given by its attributes."""
    strides = dict(zip(axes, stored.strides, strict=True))
    described = ""
    for number, own in enumerate(channels or [{}]):
        attributes = {"DataType": int(stored.dtype.kind == "f"), "ChannelTag": 0, "LUTName": ""}
        attributes |= {"Resolution": 8 * stored.itemsize, "BytesInc": number * strides.get("C", 0)}
        attributes |= {"NameOfMeasuredQuantity": "", "Min": 0, "Max": 1, "Unit": "", "BitInc": 0}
        spelled = " ".join(f'{k}="{v}"' for k, v in (attributes | own).items() if k != "dye")
        dye = f"<Key>DyeName</Key><Value>{own.get('dye', '')}</Value>"
        described += f'<ChannelDescription {spelled} IsLUTInverted="0">'
        described += f"<ChannelProperty>{dye}</ChannelProperty></ChannelDescription>"
    lengths = dict(zip(axes, stored.shape, strict=True)) | ({"X": width} if width else {})
    dimensions = "".join(
        f'<DimensionDescription DimID="{_LIF_AXES[axis]}" NumberOfElements="{n}" Origin="5e-7" '
        f'Length="{dict(steps).get(axis, 0) * (n - 1)}" Unit="{"s" if axis == "T" else "m"}" '
        f'BitInc="0" BytesInc="{strides[axis]}"/>'
        for axis, n in reversed(lengths.items())
        if axis != "C"
    )
    inside = f"<Channels>{described}</Channels><Dimensions>{dimensions}</Dimensions>"
    return f"<ImageDescription>{inside}</ImageDescription>{more}", stored.tobytes()


def write_lif(path, *images):
    """All its images have one name, which LAS X allows."""
    elements = "".join(
        f'<Element Name="Image"><Data><Image>{xml}</Image></Data>'
        f'<Memory Size="{len(data)}" MemoryBlockID="MemBlock_{n}"/></Element>'
        for n, (xml, data) in enumerate(images)
    )
    xml = '<LMSDataContainerHeader Version="2"><Element Name="Project"><Data/>'
    xml += f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    content = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    for number, (_, data) in enumerate(images):
        name = f"MemBlock_{number}"
        content += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(name), 42, len(data), 42, len(name))
        content += name.encode("utf-16-le") + data
    path.write_bytes(content)
    return path


_CZI_TYPES = {("uint8", 1): 0, ("uint16", 1): 1, ("float32", 1): 2, ("uint8", 3): 3}


def write_czi(path, subblocks, xml="", is_compressed=False):
    """A subblock is its pixels, in stored order, and its start along each axis."""

    def segment(name, data):
        data = data.ljust(-(-len(data) // 32) * 32, b"\0")
        return struct.pack("<16sqq", name, len(data), len(data)) + data

    content, entries = b"", []
    for pixels, starts in subblocks:
        starts = {"X": 0, "Y": 0, "C": 0} | starts
        sizes, part = {"X": pixels.shape[1], "Y": pixels.shape[0]}, starts.pop("part", 0)
        kind = _CZI_TYPES[pixels.dtype.name, pixels[0, 0].size]
        place = (544 + len(content), part, 5 * is_compressed)
        entry = struct.pack("<2siqii6xi", b"DV", kind, *place, len(starts))
        for axis, start in starts.items():
            size = sizes.get(axis, 1)
            entry += struct.pack("<4siifi", axis.encode(), start, size, 0, size)
        data = imagecodecs.zstd_encode(pixels.tobytes()) if is_compressed else pixels.tobytes()
        head = struct.pack("<iiq", 0, 0, len(data)) + entry
        content += segment(b"ZISRAWSUBBLOCK", head.ljust(256, b"\0") + data)
        entries.append(entry)
    text = f"<ImageDocument><Metadata>{xml}</Metadata></ImageDocument>".encode()
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(text)) + text)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    places = (544 + len(content) + len(metadata), 544 + len(content))
    header = segment(b"ZISRAWFILE", struct.pack("<ii44xqq", 1, 0, *places).ljust(512, b"\0"))
    path.write_bytes(header + content + metadata + directory)
    return path


def state(group, **texts):
    for key, text in texts.items():
        group.attrs[key] = np.frombuffer(str(text).encode(), "S1")


def write_imaris(path, levels, low=(0, 0, 0), high=(1, 1, 1), chunk=(4, 8, 8), **storage):
    """Each level is TCZYX. Volumes are padded to whole chunks with a value that must not show."""
    with h5py.File(path, "w") as file:
        for level, voxels in enumerate(levels):
            for t, c in np.ndindex(voxels.shape[:2]):
                group = file.create_group(
                    f"DataSet/ResolutionLevel {level}/TimePoint {t}/Channel {c}"
                )
                depth, height, width = voxels.shape[2:]
                state(group, ImageSizeX=width, ImageSizeY=height, ImageSizeZ=depth)
                padding = [(0, -n % side) for n, side in zip(voxels.shape[2:], chunk, strict=True)]
                _store(group, np.pad(voxels[t, c], padding, constant_values=99), chunk, storage)
        image = file.create_group("DataSetInfo/Image")
        for axis in range(3):
            state(image, **{f"ExtMin{axis}": low[axis], f"ExtMax{axis}": high[axis]})
    return path


def _store(group, volume, chunk, storage):
    if storage.get("compression") != 32004:
        group.create_dataset("Data", data=volume, **{"chunks": chunk} | storage)
        return
    dataset = group.create_dataset(
        "Data", volume.shape, volume.dtype, chunks=chunk, allow_unknown_filter=True, **storage
    )
    for part in dataset.iter_chunks():
        data = np.ascontiguousarray(volume[part]).view(np.uint8).reshape(-1, volume.itemsize)
        packed = imagecodecs.lz4h5_encode((data.T if storage.get("shuffle") else data).tobytes())
        dataset.id.write_direct_chunk([span.start for span in part], packed)
