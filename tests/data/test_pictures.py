import io

import numpy as np
import pillow_heif
import pytest
from helpers import scenery
from numpy.testing import assert_array_equal
from PIL import Image

from oneshot_jax import OneshotError
from oneshot_jax.data.sources import as_pictures

RGB = scenery(0, 60, 40)
LOSSLESS = {"JPG": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}
GREY = RGB[..., 1].copy()


def decoded(item):
    (picture,) = as_pictures(item)
    return np.asarray(picture.image().convert("RGB")).astype(int)


def saved(folder, image, name, **options):
    image.save(folder / name, **options)
    return folder / name


@pytest.mark.parametrize("suffix", ["png", "JPG", "webp", "TIFF"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(
        tmp_path,
        Image.fromarray(np.rot90(RGB)),
        f"a.{suffix}",
        exif=exif,
        **LOSSLESS.get(suffix, {}),
    )
    assert np.abs(decoded(path) - RGB).mean() < (1 if suffix == "JPG" else 0.01)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey_is_scaled_not_clipped(tmp_path, suffix):
    assert_array_equal(
        decoded(saved(tmp_path, Image.fromarray(GREY.astype(np.uint16) * 257), f"a.{suffix}")), decoded(GREY)
    )


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(tmp_path, mode):
    ink = GREY > 128
    drawing = Image.fromarray(np.dstack([np.zeros_like(RGB), 255 * ink.astype(np.uint8)])).convert(mode)
    assert_array_equal(decoded(saved(tmp_path, drawing, "a.png")), decoded(~ink))


@pytest.mark.parametrize(("mode", "name"), [("P", "a.gif"), ("1", "a.bmp"), ("CMYK", "a.tiff"), ("RGB", "a.PPM")])
def test_other_modes_equal_their_rgb_copies(tmp_path, mode, name):
    image = Image.fromarray(RGB).convert(mode)
    assert_array_equal(decoded(saved(tmp_path, image, name)), image.convert("RGB"))


def test_heic_is_read(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(tmp_path / "a.HEIC", quality=-1, chroma=444)
    assert np.abs(decoded(tmp_path / "a.HEIC") - RGB).mean() < 1


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        np.where(RGB == 255, 1.02, RGB / 255),
        RGB.astype(np.float32),
        RGB.astype(int),
        RGB.astype(np.uint16) * 257,
        Image.fromarray(RGB),
    ],
)
def test_arrays_of_any_usual_type_are_the_same_picture(array):
    assert_array_equal(decoded(array), RGB)


@pytest.mark.parametrize(
    ("array", "message"),
    [(GREY * np.nan, "NaN"), (GREY - 100.0, r"0\.\.1 or 0\.\.255"), (GREY[0], "height x width")],
)
def test_arrays_that_are_not_pictures_are_refused(array, message):
    with pytest.raises(OneshotError, match=message):
        decoded(array)


def test_a_50_megapixel_photo_is_shrunk_as_it_is_read_and_a_larger_limit_is_named(tmp_path, monkeypatch):
    path = saved(tmp_path, Image.fromarray(GREY).resize((8660, 5774), Image.Resampling.NEAREST), "a.jpg")
    assert 1024 <= min(decoded(path).shape[:2]) < 2048
    monkeypatch.setenv("ONESHOT_MAX_PIXELS", "1e6")
    with pytest.raises(OneshotError, match=r"a\.jpg.*1,000,000.*ONESHOT_MAX_PIXELS"):
        decoded(path)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_named(tmp_path, kind):
    Image.fromarray(RGB).save(content := io.BytesIO(), kind)
    (tmp_path / "cut.png").write_bytes(content.getvalue()[: content.tell() // 2])
    with pytest.raises(OneshotError, match=r"cut\.png"):
        decoded(tmp_path / "cut.png")
