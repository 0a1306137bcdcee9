"""A picture reaches the model as Pillow would decode, scale and cut it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import mxnet as mx
import numpy as np
import pytest
from PIL import ExifTags, Image

from harness.checkpoint import Checkpoint

IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406])
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225])


def scaled(picture, height, width):
    return picture.resize((width, height), Image.Resampling.BILINEAR)


def centre(picture, height, width):
    top, left = (picture.height - height) // 2, (picture.width - width) // 2
    return picture.crop((left, top, left + width, top + height))


def imagenet(picture):
    return (np.asarray(centre(scaled(picture, 256, 384), 224, 224)) - IMAGENET_MEAN) / IMAGENET_STD


def turned(picture):
    return picture.transpose(Image.Transpose.ROTATE_270)


TURN = Image.Exif()
TURN[ExifTags.Base.Orientation] = 6
TWO_FRAMES = {"save_all": True, "append_images": [Image.new("RGB", (90, 60))]}


@dataclass(frozen=True)
class Case:
    name: str
    flags: str = ""
    prepare: Callable = lambda picture: picture
    # Pillow rounds to whole levels after each direction of a resize: half a level, twice.
    tolerance: float = 1e-4
    file: str = "picture.png"
    stored_as: str = "RGB"
    read_as: str = "RGB"
    options: dict = field(default_factory=dict)


CASES = [
    Case("png"),
    Case("jpeg", file="picture.jpg"),
    Case("grey_png", stored_as="L", read_as="L"),
    Case("grey_jpeg_as_colour", file="picture.jpg", stored_as="L"),
    Case("palette_png", stored_as="P"),
    Case("cmyk_jpeg", file="picture.JPG", stored_as="CMYK", tolerance=1),
    Case("png_with_alpha", stored_as="LA"),
    Case("webp", file="picture.webp"),
    Case("webp_named_jpg", file="picture.jpg", options={"format": "webp", "lossless": True}),
    Case("webp_with_alpha", file="picture.webp", stored_as="RGBA"),
    Case("turned_webp", prepare=turned, file="picture.webp", options={"exif": TURN}),
    Case("animated_webp", file="picture.webp", options=TWO_FRAMES),
    *[Case(f"{m}_bmp", file="picture.bmp", stored_as=m) for m in ("1", "L", "P", "RGB", "RGBA")],
    *[
        Case(f"{mode}_tiff", file="picture.tif", stored_as=mode)
        for mode in ("1", "L", "LA", "P", "RGB", "RGBA")
    ],
    *[
        Case(f"{kind}_in_tiff", file="picture.TIFF", options={"compression": kind})
        for kind in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")
    ],
    Case("cmyk_tiff", file="picture.tif", stored_as="CMYK", tolerance=1),
    Case("turned_tiff", file="picture.tif", options={"exif": TURN}),  # Pillow turns it too.
    Case("tiff_of_two_pages", file="picture.tif", options=TWO_FRAMES),
    Case("colour_as_grey", read_as="F", tolerance=0.501),  # We round the luma to a level.
    Case("crop", "--crop 20,30", lambda p: centre(p, 20, 30)),
    Case("shrink", "--resize 17,40", lambda p: scaled(p, 17, 40), tolerance=1),
    Case("enlarge", "--resize 75,101", lambda p: scaled(p, 75, 101), tolerance=1),
    Case("shorter_side", "--resize 24", lambda p: scaled(p, 24, 36), tolerance=1),
    Case("size_of_the_model", "", lambda p: scaled(p, 32, 32), tolerance=1),
    Case(
        "bgr_mean_std",
        "--bgr --mean 10,20,30 --std 2,4,8",
        lambda p: (np.asarray(p)[..., ::-1] - [10.0, 20, 30]) / [2, 4, 8],
    ),
    Case("imagenet", "--preset imagenet", imagenet, tolerance=1 / IMAGENET_STD.min()),
]


def distance_from(expected, requant, folder, flags):
    """The largest error in what a model is fed, seen by comparing an identity with a constant."""
    data = mx.sym.var("data", shape=expected.shape)
    files = []
    for name, factor, offset in [("identity", 1, 0 * expected), ("constant", 0, expected)]:
        symbol = mx.sym.elemwise_add(data * factor, mx.sym.var("offset"), name="seen")
        model = Checkpoint(symbol, {"offset": mx.nd.array(offset)})
        files.append(model.save(folder.parent / f"{name}-symbol.json"))
    report = requant.json("compare", *files, "--allow-damage", "--data", folder, *flags)
    assert report["samples"] == 1
    return report["outputs"][0]["max_abs_error"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_input_equals_pillows(requant, tmp_path, case):
    folder = tmp_path / "pictures"
    folder.mkdir()
    # Noise, on which any other filter or a shift by a part of a pixel shows at once.
    noise = np.random.default_rng(0).integers(0, 256, (60, 90, 4), np.uint8)
    picture = Image.fromarray(noise if case.stored_as.endswith("A") else noise[..., :3])
    picture.convert(case.stored_as).save(folder / case.file, **case.options)
    prepared = case.prepare(Image.open(folder / case.file).convert(case.read_as))
    expected = np.atleast_3d(np.asarray(prepared, np.float32)).transpose(2, 0, 1)[np.newaxis]

    assert distance_from(expected, requant, folder, case.flags.split()) <= case.tolerance
    # The measure itself must be able to see an error.
    assert distance_from(expected + 5, requant, folder, case.flags.split()) > 4
