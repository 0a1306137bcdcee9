"""Files as people save and name them give the clean file's result."""

import os

import numpy as np
import pytest
from PIL import Image

from cli_support import saved
from demo_model import DEMO_MODEL, DEMO_PARAMS

ARRAY_FORMS = {
    "float64": lambda x: x.astype("f8"),
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "all three": lambda x: np.asfortranarray(x.astype(">f8")),
}
TEXT_FORMS = {
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "tabs and blank lines": lambda text: b"\n" + text.replace(b"  ", b"\t") + b"\n\n",
}


@pytest.fixture
def x(data, tmp_path):
    return saved(tmp_path / "x.npy", np.load(data.test)[:3])


@pytest.mark.parametrize("form", ARRAY_FORMS)
def test_arrays(requant, scores, x, tmp_path, form):
    other = saved(tmp_path / "other.npy", ARRAY_FORMS[form](np.load(x)))
    assert np.array_equal(scores(DEMO_MODEL, "--input", other), scores(DEMO_MODEL, "--input", x))
    for path in (x, other):
        requant("calibrate", DEMO_MODEL, "--calib", path, "-o", path.with_suffix(".npz"))
    assert other.with_suffix(".npz").read_bytes() == x.with_suffix(".npz").read_bytes()


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_symbol_and_range_files(requant, x, tmp_path, form):
    def quantized(symbol, *flags):
        output = ["-o", tmp_path / "q-symbol.json", "--method", "naive"]
        requant("quantize", symbol, "--params", DEMO_PARAMS, *output, *flags)
        return [(tmp_path / name).read_bytes() for name in ("q-symbol.json", "q-0000.params")]

    ranges, symbol = tmp_path / "ranges.json", tmp_path / "edited-symbol.json"
    quantized(DEMO_MODEL, "--calib", x, "--save-ranges", ranges)
    expected = quantized(DEMO_MODEL, "--ranges", ranges)
    ranges.write_bytes(TEXT_FORMS[form](ranges.read_bytes()))
    symbol.write_bytes(TEXT_FORMS[form](DEMO_MODEL.read_bytes()))
    assert quantized(symbol, "--ranges", ranges) == expected


def write_turned(picture, path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    picture.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


def test_an_untidy_folder_gives_what_its_array_gives(requant, int8_model, data, tmp_path):
    levels = np.round(np.load(data.test)[:6, 0] * 255).astype(np.uint8)
    grey = [Image.fromarray(picture) for picture in levels]
    folder = tmp_path / "my pictures"
    for subfolder in ("été 2020", ".thumbnails", "empty"):
        (folder / subfolder).mkdir(parents=True)
    names = ["a.PNG", "b palette.png", "c,16.png", "d.png", "é.JPG", "été 2020/f.png"]
    grey[0].save(folder / names[0])
    grey[1].convert("P").save(folder / names[1])
    Image.fromarray(levels[2].astype(np.uint16) * 257).save(folder / names[2])
    write_turned(grey[3], folder / names[3])
    grey[4].save(folder / names[4], progressive=True)
    levels[4] = np.asarray(Image.open(folder / names[4]))
    grey[5].convert("RGBA").save(folder / names[5])
    grey[0].save(folder / ".thumbnails/a.png")
    for stray in ("Thumbs.db", "._a.PNG", "README.txt", "mean.npy"):
        (folder / stray).write_bytes(b"\0stray")
    labels = np.load(data.labels)[:6]
    rows = [f'"{name}",{label}\r\n' for name, label in zip(names, labels, strict=True)]
    (folder / "labels.csv").write_bytes("".join(["\ufefffile,label\r\n", *rows[::-1]]).encode())

    def measured(*flags):
        report = requant.json("compare", DEMO_MODEL, int8_model, "--data", *flags)
        return {key: value for key, value in report.items() if key != "speed"}

    array = saved(tmp_path / "x.npy", levels[:, None] / np.float32(255))
    expected = measured(array, "--labels", saved(tmp_path / "labels.npy", labels))
    assert measured(folder, "--labels", folder / "labels.csv", "--std", 255) == expected


@pytest.mark.parametrize("name", ["Zoë's {modèle} 100% = 好", os.fsdecode(b"caf\xe9 latin")])
def test_paths_with_spaces_and_accents(requant, scores, x, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()

    def file(ending):
        return folder / f"{name}{ending}"

    file("-symbol.json").write_bytes(DEMO_MODEL.read_bytes())
    file("-0000.params").write_bytes(DEMO_PARAMS.read_bytes())
    file(".npy").write_bytes(x.read_bytes())
    file(".txt").write_text("9\n2\n1\n")
    model, int8, array = file(""), file(" int8-symbol.json"), file(".npy")
    for command in (
        ["calibrate", model, "--calib", array, "-o", file(".npz")],
        ["quantize", model, "--stats", file(".npz"), "-o", int8, "--save-ranges", file(" r.json")],
        ["quantize", model, "--ranges", file(" r.json"), "-o", file(" int8.onnx")],
        [
            "compare",
            model,
            int8,
            "--data",
            array,
            "--labels",
            file(".txt"),
            "--report",
            file(".html"),
        ],
        ["convert", model, "--data", array, "-o", file(".onnx")],
        ["inspect", file(" int8.onnx")],
        ["bench", int8, "--runs", 1],
        ["run", file(".onnx"), "--input", f"data={array}", "-o", file(" out.npz")],
    ):
        requant.json(*command)
    [actual] = np.load(file(" out.npz")).values()
    np.testing.assert_allclose(actual, scores(DEMO_MODEL, "--input", x), atol=1e-5)
    assert "</html>" in file(".html").read_text(errors="replace")
