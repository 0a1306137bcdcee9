"""The picture flags. Comparing a model of x with a model of 2x shows the largest |x|."""

import numpy as np
import pytest
from PIL import Image

from cli_support import write_model
from demo_model import DEMO_MODEL

RED, GREEN, BLUE = 200, 100, 50


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    Image.new("RGB", (60, 40), (RED, GREEN, BLUE)).save(folder / "wide.png")
    return folder


@pytest.fixture
def largest_input(requant, pictures, tmp_path):
    models = []
    for name, call in (
        ("once", ("_copy", "y", ["x"])),
        ("twice", ("elemwise_add", "y", ["x", "x"])),
    ):
        (tmp_path / name).mkdir()
        models.append(write_model(tmp_path / name, ["x"], [call]))

    def run(*flags):
        report = requant.json("compare", *models, "--allow-damage", "--data", pictures, *flags)
        return report["outputs"][0]["max_abs_error"]

    return run


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--resize", "8"], RED),
        (["--resize", "8", "--mean", "150"], 150 - BLUE),
        (["--resize", "8", "--mean", "200,100,0", "--std", "1,1,2"], BLUE / 2),
        (["--resize", "8", "--mean", "200", "100", "0"], BLUE),
        (["--resize", "8", "--mean", "50,100,190", "--bgr"], RED - 190),
        (["--preset", "imagenet"], (RED - 255 * 0.485) / (255 * 0.229)),
        (["--preset", "imagenet", "--std", "1"], RED - 255 * 0.485),
        (["--preset", "imagenet", "--mean", "0", "--std", "4"], RED / 4),
    ],
)
def test_mean_std_and_channel_order(largest_input, flags, expected):
    assert largest_input(*flags) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        (["--resize", "10"], "10,15"),
        (["--resize", "10,12"], "10,12"),
        (["--resize", "10x12"], "10,12"),
        (["--crop", "12"], "12,12"),
        (["--resize", "20", "--crop", "12,16"], "12,16"),
        (["--letterbox", "16,12"], "16,12"),
        (["--preset", "imagenet", "--crop", "12"], "12,12"),
        (["--preset", "imagenet", "--letterbox", "12"], "12,12"),
        (["--preset", "imagenet"], "224,224"),
    ],
)
def test_sizes(fails, pictures, tmp_path, flags, size):
    # No picture fits this model, so its error shows the size that it was given.
    calls = [("Flatten", "flat", ["x"]), ("elemwise_add", "y", ["x", "flat"])]
    model = write_model(tmp_path, ["x"], calls)
    assert f",{size}]" in fails("compare", model, model, "--data", pictures, *flags)


def test_a_folder_of_pictures_gives_what_their_array_gives(requant, int8_model, data, tmp_path):
    labels = np.load(data.labels)[:20]
    table = ""
    for i, picture in enumerate(np.load(data.test)[:20]):
        Image.fromarray(np.round(picture[0] * 255).astype(np.uint8)).save(tmp_path / f"{i:02}.png")
        table += f"{i:02}.png\t{labels[i]}\n"
    (tmp_path / "labels.tsv").write_text(table)

    compare = ["compare", DEMO_MODEL, int8_model, "--data"]
    expected = requant.json(*compare, data.test, "--labels", data.labels, "--limit", 20)
    report = requant.json(*compare, tmp_path, "--labels", tmp_path / "labels.tsv", "--std", 255)
    sqnr_db = expected["outputs"][0]["sqnr_db"]
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(sqnr_db, abs=0.01)
    assert report["int8_accuracy"] == expected["int8_accuracy"]


@pytest.mark.parametrize("ending", ["webp", "bmp", "tif"])
def test_a_picture_that_is_cut_off_is_named(fails, tmp_path, ending):
    model = write_model(tmp_path, ["x"], [("relu", "y", ["x"])])
    path = tmp_path / f"noise.{ending}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)).save(path)
    whole = path.read_bytes()
    for length in (20, len(whole) // 2, len(whole) - 3):
        path.write_bytes(whole[:length])
        message = fails("compare", model, model, "--data", tmp_path)
        assert f"{path}: this" in message
        assert "cut off" in message


def test_compare_says_so_if_subfolders_give_no_labels(requant, tmp_path):
    def accuracy_row(classes):
        for name in "abcdefghij"[:classes]:
            (tmp_path / name).mkdir(exist_ok=True)
            Image.new("L", (28, 28), RED).save(tmp_path / name / "0.png")
        flags = ["--data", tmp_path, "--resize", "28x28"]
        lines = requant("compare", DEMO_MODEL, DEMO_MODEL, *flags).stdout.splitlines()
        return next(line for line in lines if line.startswith("accuracy"))

    assert "not measured" in accuracy_row(3)
    assert "% in float" in accuracy_row(10)
