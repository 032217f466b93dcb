"""Random images and transforms, written by SimpleITK and fslpy or as their tools lay them out.

Every grid is centred near the world's origin and spans about `extent` mm, and every transform moves
points by a few mm, so that any of them can be chained.
"""

import h5py
import nibabel as nib
import numpy as np
import SimpleITK as sitk
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation
from transforms.evaluate import all_indices, moved

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MATRIX_CLASSES = {
    2: {
        "Affine": lambda: sitk.AffineTransform(2),
        "Translation": lambda: sitk.TranslationTransform(2),
        "Scale": lambda: sitk.ScaleTransform(2),
        "ScaleLogarithmic": lambda: sitk.Transform(2, sitk.sitkScaleLogarithmic),
        "Identity": lambda: sitk.Transform(2, sitk.sitkIdentity),
        "Euler": sitk.Euler2DTransform,
        "Similarity": sitk.Similarity2DTransform,
    },
    3: {
        "Affine": lambda: sitk.AffineTransform(3),
        "Translation": lambda: sitk.TranslationTransform(3),
        "Scale": lambda: sitk.ScaleTransform(3),
        "ScaleLogarithmic": lambda: sitk.Transform(3, sitk.sitkScaleLogarithmic),
        "Identity": lambda: sitk.Transform(3, sitk.sitkIdentity),
        "Euler": sitk.Euler3DTransform,
        "EulerZYX": sitk.Euler3DTransform,
        "Versor": sitk.VersorTransform,
        "VersorRigid": sitk.VersorRigid3DTransform,
        "Similarity": sitk.Similarity3DTransform,
        "ScaleVersor": sitk.ScaleVersor3DTransform,
        "ScaleSkewVersor": sitk.ScaleSkewVersor3DTransform,
        "ComposeScaleSkewVersor": sitk.ComposeScaleSkewVersor3DTransform,
        "QuaternionRigid": lambda: sitk.Transform(3, sitk.sitkQuaternionRigid),
    },
}


def random_affine(rng, size, extent=40.0, handedness=None):
    """A tilted grid with uneven voxels. In 2-D it is turned within the plane."""
    rank = len(size)
    angles = rng.uniform(-0.4, 0.4, 3) * ([1, 1, 1] if rank == 3 else [0, 0, 1])
    columns = Rotation.from_rotvec(angles).as_matrix()
    columns[:, :rank] *= extent / np.array(size) * rng.uniform(0.85, 1.15, rank)
    columns[:, 0] *= handedness or rng.choice([-1, 1])
    origin = rng.uniform(-2, 2, 3) - columns[:, :rank] @ (np.array(size) - 1) / 2
    return from_matvec(columns, origin)


def save_nifti(path, data, affine, intent=0, name="", parameters=(0, 0, 0), unit="mm"):
    """`data` is in X Y Z order. Both forms are set, with the code of a scanner's."""
    image = nib.Nifti1Image(data, None, dtype=data.dtype)
    image.set_qform(affine, 1)
    image.set_sform(affine, 1)
    header = image.header
    header.set_xyzt_units(unit)
    header["intent_code"], header["intent_name"] = intent, name
    header["intent_p1"], header["intent_p2"], header["intent_p3"] = parameters
    nib.save(image, path)
    return path


def random_image(rng, path, size, volumes=None, **grid):
    data = rng.uniform(0, 100, (*size, volumes) if volumes else size).astype(np.float32)
    return save_nifti(path, data, random_affine(rng, size, **grid))


def random_matrix(rng):
    """A 4x4 matrix near the identity."""
    return from_matvec(np.eye(3) + rng.uniform(-0.1, 0.1, (3, 3)), rng.uniform(-3, 3, 3))


def save_matrices(path, matrices):
    """As rows of text, one matrix below the other."""
    np.savetxt(path, np.reshape(matrices, (-1, 4)))
    return path


def itk_matrix(rng, kind="Affine", rank=3):
    transform = MATRIX_CLASSES[rank][kind]()
    parameters = np.array(transform.GetParameters())
    if len(transform.GetFixedParameters()):
        order = [float(kind == "EulerZYX")] if kind.startswith("Euler") and rank == 3 else []
        transform.SetFixedParameters([*rng.uniform(-10, 10, rank), *order])
    transform.SetParameters((parameters + rng.uniform(-0.15, 0.15, len(parameters))).tolist())
    if kind == "Translation":
        transform.SetParameters(rng.uniform(-3, 3, rank).tolist())
    return transform


def on_random_grid(rng, image, extent):
    rank = image.GetDimension()
    affine = random_affine(rng, image.GetSize(), extent)
    spacing = np.linalg.norm(affine[:rank, :rank], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:rank, :rank] / spacing).ravel().tolist())
    image.SetOrigin(affine[:rank, 3].tolist())
    return image


def itk_field(rng, size=(7, 6, 5), extent=30.0):
    """By default it ends inside an image."""
    offsets = rng.uniform(-2, 2, (*size[::-1], len(size))).astype(np.float32).astype(np.float64)
    image = on_random_grid(rng, sitk.GetImageFromArray(offsets, isVector=True), extent)
    return sitk.DisplacementFieldTransform(image)


def itk_spline(rng, size=(8, 7, 6), extent=55.0, degree=3):
    first = on_random_grid(rng, sitk.Image(size, sitk.sitkFloat64), extent)
    images = [sitk.GetImageFromArray(rng.uniform(-3, 3, size[::-1])) for _ in size]
    for image in images:
        image.CopyInformation(first)
    return sitk.BSplineTransform(images, degree)


def itk_chain(transforms):
    """One transform, in which the first of the list acts first."""
    return sitk.CompositeTransform(list(transforms)[::-1])


def save_itk(path, transform):
    """A name that ends as an image's stores a field as one."""
    if path.suffix in (".txt", ".tfm", ".mat", ".h5"):
        sitk.WriteTransform(transform, str(path))
    else:
        sitk.WriteImage(transform.GetDisplacementField(), str(path))
    return path


def save_itk_series(path, transforms):
    """One matrix for each volume, as fMRIPrep writes them."""
    lines = save_itk(path, sitk.CompositeTransform(transforms)).read_text().splitlines(True)
    path.write_text("".join(line for line in lines if "Composite" not in line))
    return path


def restore_hdf5(path, dtype, **storage):
    """Store each record's parameters anew. ANTs has float32 in chunks with `compression="gzip"`."""
    with h5py.File(path, "r+") as file:
        for group in file["TransformGroup"].values():
            if "TransformParameters" in group:
                values = group.pop("TransformParameters")[()].astype(dtype)
                how = storage if len(values) > 20 else {}
                group.create_dataset("TransformParameters", data=values, **how)
    return path


def random_itk_files(rng, folder, count=3, rank=3):
    """The arguments of a random chain of files, and the same chain as one SimpleITK transform."""
    arguments, transforms = [], []
    for number in range(count):
        kind, prefix = rng.choice(["matrix", "inverse", "field", "spline", "composite"]), ""
        endings = [".tfm", ".h5", ".mat"]
        if kind == "field":
            transform, endings = itk_field(rng, (7, 6, 5)[:rank]), [".nii", ".nii.gz", ".h5"]
        elif kind == "spline":
            transform = itk_spline(rng, (8, 7, 6)[:rank])
        elif kind == "composite":
            members = [itk_field(rng, (5, 6, 7)[:rank]), itk_matrix(rng, "Affine", rank)]
            transform, endings = itk_chain(members[:: rng.choice([-1, 1])]), endings[:2]
        elif kind == "inverse":
            transform, prefix = itk_matrix(rng, "Affine", rank), "inv:"
        else:
            transform = itk_matrix(rng, rng.choice(list(MATRIX_CLASSES[rank])), rank)
        path = save_itk(folder / f"{number}{kind}{rng.choice(endings)}", transform)
        arguments.append(f"{prefix}{path}")
        transforms.append(transform.GetInverse() if prefix else transform)
    return arguments, itk_chain(transforms)


def itk_positions(transform, source, reference):
    """SimpleITK's position in the source for each voxel of the reference, as [x, y, z, 3]."""
    source, reference = (sitk.ReadImage(str(path)) for path in (source, reference))
    rank = reference.GetDimension()
    result = all_indices((*reference.GetSize(), 1)[:3])
    for row in result.reshape(-1, 3):
        point = reference.TransformContinuousIndexToPhysicalPoint(row[:rank].tolist())
        row[:rank] = source.TransformPhysicalPointToContinuousIndex(transform.TransformPoint(point))
    return result


def save_elastix(path, transform, reference, earlier="NoInitialTransform"):
    """A SimpleITK transform as a stage whose output grid is that of the image `reference`."""
    reference = sitk.ReadImage(str(reference))
    rank, fixed = reference.GetDimension(), np.array(transform.GetFixedParameters())
    kind = transform.GetName().replace("2D", "").replace("3D", "")
    entries = {
        "Transform": kind,
        "NumberOfParameters": [transform.GetNumberOfParameters()],
        "TransformParameters": transform.GetParameters(),
        "InitialTransformParametersFileName": str(earlier),
        "HowToCombineTransforms": "Compose",
        "FixedImageDimension": [rank],
        "MovingImageDimension": [rank],
        "Size": reference.GetSize(),
        "Index": [0] * rank,
        "Spacing": reference.GetSpacing(),
        "Origin": reference.GetOrigin(),
        "Direction": np.reshape(reference.GetDirection(), (rank, rank)).T.ravel(),
        "UseDirectionCosines": "true",
    }
    if kind == "BSplineTransform":
        size, origin, spacing, *directions = fixed.reshape(-1, rank)
        entries |= {"GridSize": size, "GridIndex": [0] * rank, "GridSpacing": spacing}
        entries |= {"GridOrigin": origin, "GridDirection": np.transpose(directions).ravel()}
        entries["BSplineTransformSplineOrder"] = [3]
    elif len(fixed):
        entries["CenterOfRotationPoint"] = fixed[:rank]
        entries["ComputeZYX"] = "true" if fixed[rank:].any() else "false"
    lines = [
        f'({key} "{value}")' if isinstance(value, str) else f"({key} {spelled(value)})"
        for key, value in entries.items()
    ]
    path.write_text("\n".join(["// A stage", *lines, ""]), "utf-8")
    return path


def spelled(values):
    return " ".join(f"{value:.17g}" for value in values)


def save_lta(path, push, source, target, kind=1):
    """`push` takes the RAS of the image `source` to that of `target`. Kind 0 stores voxels."""
    images = {"src": nib.load(source), "dst": nib.load(target)}
    if kind == 0:
        push = np.linalg.inv(images["dst"].affine) @ push @ images["src"].affine
    lines = [f"type      = {kind} # a comment", "nxforms   = 1", "mean      = 0 0 0"]
    lines += ["sigma     = 1.0", "1 4 4", *map(spelled, push)]
    for name, image in images.items():
        header = nib.MGHImage(np.zeros(image.shape[:3], np.uint8), image.affine).header
        lines += [f"{name} volume info", "valid = 1  # volume info valid", "filename = é.mgz"]
        lines += [f"volume = {spelled(image.shape[:3])}", f"voxelsize = {spelled(header['delta'])}"]
        lines += [f"{a}ras   = {spelled(row)}" for a, row in zip("xyz", header["Mdc"], strict=True)]
        lines.append(f"cras   = {spelled(header['Pxyz_c'])}")
    path.write_text("\n".join([*lines, "subject bert", ""]), "utf-8")
    return path


def fsl_image(path):
    from fsl.data.image import Image

    return Image(str(path))


def save_flirt(path, push, source, reference):
    """`push` takes the source's RAS to the reference's."""
    from fsl.transform.flirt import toFlirt

    matrix = toFlirt(push, fsl_image(source), fsl_image(reference), "world", "world")
    return save_matrices(path, matrix)


def save_mcflirt(folder, pushes, source):
    folder.mkdir()
    for index, push in enumerate(pushes):
        save_flirt(folder / f"MAT_{index:04}", push, source, source)
    return folder


def random_fnirt_field(rng, path, reference, intent=2006, holds_positions=False):
    image = fsl_image(reference)
    points = moved(image.getAffine("voxel", "fsl"), all_indices(image.shape[:3]))
    values = moved(random_matrix(rng), points) + rng.uniform(-1, 1, points.shape)
    values = values if holds_positions else values - points
    return save_nifti(path, values.astype(np.float32), image.voxToWorldMat, intent)


def random_fnirt_coefficients(rng, path, reference, knots=(3, 4, 2), intent=2007):
    image = nib.load(reference)
    size = np.array(image.shape[:3])
    counts = np.where(np.array(knots) == 1, size, -(-(size + 1) // knots) + 2)
    spline = nib.Nifti1Image(rng.uniform(-2, 2, (*counts, 3)).astype(np.float32), None)
    header = spline.header
    header.set_qform(from_matvec(np.diag(knots), size), 1)
    header.set_sform(random_matrix(rng), 1)
    header["intent_code"] = intent
    header["intent_p1"], header["intent_p2"], header["intent_p3"] = image.header.get_zooms()[:3]
    nib.save(spline, path)
    return path
