import io
import struct
import weakref
import zlib
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pillow_heif
import pytest
from helpers import scenery
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps, ImageSequence

from oneshot_jax import OneshotError
from oneshot_jax.data.boxes import Box
from oneshot_jax.data.given import as_pictures
from oneshot_jax.data.pictures import Picture
from oneshot_jax.runtime.threads import cores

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
        np.asfortranarray(RGB),
        RGB.astype(np.uint16) * 257,
        Image.fromarray(RGB),
    ],
)
def test_arrays_of_any_usual_type_are_the_same_picture(array):
    assert_array_equal(decoded(array), RGB)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (GREY * np.nan, "NaN"),
        (Image.fromarray(GREY * np.float32("nan")), "NaN"),
        (GREY - 100.0, r"0\.\.1 or 0\.\.255"),
        (Image.fromarray(GREY * np.int32(1000)), "--pixel-range"),
        ((RGB / 255 - 0.45) / 0.22, "normalised"),
        ((RGB / 510 + 0.05) / 0.22, "normalised"),
        (RGB / 127.5 - 1, "normalised"),
        (np.where(np.arange(60) + np.arange(40)[:, None], GREY / 255, 90), "--pixel-range"),
        (GREY * np.uint16(16), "fewer bits.*--pixel-range"),
        (np.zeros((3, 40, 60)), r"channels first, or 3 grey"),
        (np.vstack([RGB.transpose(2, 0, 1), np.full((1, 40, 60), 255)]), r"channels first, or 4 grey"),
        (GREY[0], "height x width"),
        (Image.new("L", (0, 5)), "no pixels"),
    ],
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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_named(tmp_path, kind):
    Image.fromarray(RGB).save(content := io.BytesIO(), kind)
    (tmp_path / "cut.png").write_bytes(content.getvalue()[: content.tell() // 2])
    with pytest.raises(OneshotError, match=r"cut\.png"):
        decoded(tmp_path / "cut.png")


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_turned_as_pillow_turns_it_and_only_once(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path, Image.fromarray(RGB), "a.png", exif=exif)
    with Image.open(path) as image:
        assert_array_equal(decoded(path), ImageOps.exif_transpose(image))
        assert_array_equal(decoded(image), decoded(path))
        assert image.getexif()[0x0112] == orientation
    assert_array_equal(decoded(as_pictures(path)[0].image()), decoded(path))


@pytest.mark.parametrize("tag", [(0x011A, 2, 3, b"72"), (0x0213, 9, 1, b"\xff" * 4)])
def test_a_mistyped_exif_tag_does_not_stop_the_turn(tmp_path, tag):
    entries = b"".join(struct.pack("<HHI4s", *entry) for entry in [(0x0112, 3, 1, b"\6"), tag])
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4)
    assert_array_equal(decoded(saved(tmp_path, Image.fromarray(np.rot90(RGB)), "a.png", exif=exif)), RGB)


def test_unreadable_exif_is_no_orientation(tmp_path):
    path = saved(tmp_path, Image.fromarray(RGB), "a.webp", lossless=True, exif=b"Exif\0\0not a TIFF header")
    assert_array_equal(decoded(path), RGB)


def test_a_turned_10_bit_heic_is_turned_once(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    heif = pillow_heif.from_bytes("RGB;16", GREY.shape, (np.rot90(RGB) * np.uint16(257)).tobytes())
    heif.save(tmp_path / "a.hif", quality=-1, chroma=444, exif=exif.tobytes())
    assert np.abs(decoded(tmp_path / "a.hif") - RGB).mean() < 1


def grey_tiff(pixels, bits, black_is_zero=True):
    tags = {256: 60, 257: 40, 258: bits, 262: black_is_zero, 273: 8, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + b"\6\0" + entries + bytes(4)


def twelve_bits(grey):
    words = np.rint(grey / 255 * 4095).astype(">u2").view(np.uint8).reshape(-1, 2)
    return np.packbits(np.unpackbits(words, 1)[:, 4:]).tobytes()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (grey_tiff((~GREY * np.uint16(257)).astype("<u2").tobytes(), 16, black_is_zero=False), GREY),
        (grey_tiff(twelve_bits(GREY), 12), GREY),
        (b"P5 60 40 1023\n" + np.rint(GREY / 255 * 1023).astype(">u2").tobytes(), GREY),
        (b"P5 60 40 65535\n" + (GREY // 8 * np.uint16(257)).astype(">u2").tobytes(), GREY // 8),
        (b"P5 60 40 1020\n" + (GREY // 8 * np.uint16(4)).astype(">u2").tobytes(), GREY // 8),
    ],
    ids=["white is zero", "12 bits", "10 bits", "dark", "dark 10 bits"],
)
def test_deep_grey_has_the_scale_that_its_file_declares(content, expected):
    assert_array_equal(Picture("a", lambda: content).image(), expected)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_a_transparent_grey_level_is_white(tmp_path, scale):
    path = saved(tmp_path, Image.fromarray((GREY > 128) * scale * 20), "a.png", transparency=0)
    assert_array_equal(decoded(path)[..., 0], np.where(GREY > 128, 20, 255))


def test_a_mask_of_whole_numbers_is_black_and_white():
    assert_array_equal(decoded((GREY > 128).astype(int)), decoded(GREY > 128))


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.jpg"), ("YCbCr", "a.tif"), ("LAB", "a.tif")])
def test_other_colour_spaces_are_converted(tmp_path, mode, name):
    path = saved(tmp_path, Image.fromarray(RGB).convert(mode), name, **({"quality": 100} if "jpg" in name else {}))
    assert np.abs(decoded(path) - RGB).mean() < 2


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.mpo"])
def test_of_several_frames_the_first_is_read(tmp_path, name):
    options = LOSSLESS["JPG"] if name == "a.mpo" else {}
    path = saved(
        tmp_path, Image.fromarray(RGB), name, save_all=True, append_images=[Image.fromarray(~RGB)], **options
    )
    assert np.abs(decoded(path) - RGB).mean() < 1


def display_p3(rgb):
    """The same colours in Display P3, and its profile: sRGB's curves with other primaries."""
    from_srgb = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
    srgb = ImageCms.createProfile("sRGB")
    old = np.array([srgb.red_colorant[0], srgb.green_colorant[0], srgb.blue_colorant[0]])
    profile = ImageCms.ImageCmsProfile(srgb).tobytes()
    for primaries in zip(old, np.linalg.inv(from_srgb).T @ old, strict=True):
        profile = profile.replace(*(np.rint(xyz * 65536).astype(">i4").tobytes() for xyz in primaries))
    light = np.where(rgb > 10, ((rgb / 255 + 0.055) / 1.055) ** 2.4, rgb / 255 / 12.92) @ from_srgb.T
    coded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    return np.rint(255 * coded).astype(np.uint8), profile


def test_display_p3_equals_the_srgb_copy(tmp_path):
    pixels, profile = display_p3(RGB)
    assert np.abs(pixels.astype(int) - RGB).mean() > 3
    assert np.abs(decoded(saved(tmp_path, Image.fromarray(pixels), "a.png", icc_profile=profile)) - RGB).mean() < 1


@pytest.mark.parametrize("pixels", [RGB, GREY])
@pytest.mark.parametrize(
    "profile", [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"damaged"], ids=["srgb", "bad"]
)
def test_an_srgb_or_unusable_profile_changes_nothing(tmp_path, pixels, profile):
    (picture,) = as_pictures(saved(tmp_path, Image.fromarray(pixels), "a.png", icc_profile=profile))
    assert_array_equal(picture.image(), pixels)


def test_content_of_another_kind_is_named_and_never_run(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", "EPS")
    with pytest.raises(OneshotError, match=r"a\.png.*not a picture"):
        decoded(tmp_path / "a.png")
    with (tmp_path / "a.npy").open("wb") as file:
        np.savez(file, RGB)
    with pytest.raises(OneshotError, match=r"a\.npy: cannot be read"):
        decoded(tmp_path / "a.npy")


def test_an_image_whose_file_was_closed_is_named(tmp_path):
    with Image.open(saved(tmp_path, Image.fromarray(RGB), "a.png")) as image:
        pass
    with pytest.raises(OneshotError, match="closed before it was loaded"):
        decoded(image)


def test_decoded_pictures_are_not_kept(fitted, tmp_path, monkeypatch):
    decode, made, held = Picture.image, [], []

    def counted(picture):
        made.append(weakref.ref(image := decode(picture)))
        held.append(sum(reference() is not None for reference in made))
        return image

    for number in range(cores() + 20):
        Image.fromarray(scenery(number, 30, 30)).save(tmp_path / f"{number}.png")
    monkeypatch.setattr(Picture, "image", counted)
    fitted.learn("a", tmp_path).predict(tmp_path)
    assert max(held) <= cores()


class Tensor:
    """As much of one of torch's as is used: one that carries gradients cannot be converted until it is detached."""

    def __init__(self, array, is_detached=False):
        self.array, self.is_detached = array, is_detached

    def __array__(self, *_, **__):
        assert self.is_detached
        return self.array

    def detach(self):
        return Tensor(self.array, True)

    def cpu(self):
        return self

    def is_floating_point(self):
        return False


def test_channels_may_come_first_in_tensors_batches_and_lists():
    first = RGB.transpose(2, 0, 1)
    for given in (Tensor(first), first[None], [first], jnp.asarray(first / 255)[None]):
        assert_array_equal(decoded(given), RGB)
    assert [picture.size for picture in as_pictures(np.stack([first] * 3))] == [(60, 40)] * 3
    assert len(as_pictures(np.stack([scenery(seed)[..., 0] for seed in range(4)]))) == 4


def test_bytes_and_open_files_are_pictures(tmp_path):
    path, written = saved(tmp_path, Image.fromarray(RGB), "a.png"), io.BytesIO()
    Image.fromarray(RGB).save(written, "PNG")
    with path.open("rb") as file:
        for given in (path.read_bytes(), written, file):
            assert_array_equal(decoded(given), RGB)


def test_an_iterator_that_reuses_one_object_gives_each_frame(tmp_path):
    def camera():
        buffer = np.empty_like(RGB)
        for frame in frames:
            buffer[:] = frame
            yield buffer

    frames = [RGB, ~RGB, RGB // 2]
    first, *others = map(Image.fromarray, frames)
    with Image.open(saved(tmp_path, first, "a.tif", save_all=True, append_images=others)) as film:
        for given in (camera(), ImageSequence.Iterator(film)):
            assert_array_equal([picture.image() for picture in as_pictures(given)], frames)


def test_a_stray_value_in_a_picture_of_fractions_is_clipped():
    fractions, expected = RGB / 255, RGB.copy()
    fractions[0, 0, 0], expected[0, 0, 0] = 1.6, 255
    assert_array_equal(decoded(fractions), expected)


def test_a_sparse_or_dark_picture_of_floats_is_still_of_0_to_255():
    sparse = np.where(GREY.max() == GREY, 254.6, 0)
    assert_array_equal(decoded(sparse)[..., 0], np.rint(sparse))
    assert_array_equal(decoded(GREY // 40 * 1.0), decoded(GREY // 40))


def png_of_16_bit_colour(numbers):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in numbers)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60, 40, 16, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("white", [1023, 4095])
def test_few_bits_in_a_16_bit_file_are_refused_until_their_range_is_stated(tmp_path, white):
    grey, colour = (np.rint(pixels / 255 * white).astype(np.uint16) for pixels in (GREY, RGB))
    greys = [saved(tmp_path, Image.fromarray(grey), name) for name in ("a.png", "a.tif", "a.pgm")]
    colours = [png_of_16_bit_colour(colour), b"P6 60 40 65535\n" + colour.astype(">u2").tobytes(), colour]
    for picture, expected in zip(as_pictures([*greys, *colours]), [GREY] * 3 + [RGB] * 3, strict=True):
        with pytest.raises(OneshotError, match="--pixel-range 0,4095"):
            picture.image()
        assert_array_equal(replace(picture, pixel_range=(0, white)).image(), expected)
        with pytest.raises(OneshotError, match="outside the stated"):
            replace(picture, pixel_range=(0, white // 2)).image()
    assert_array_equal(decoded(png_of_16_bit_colour(RGB * np.uint16(257))), RGB)


def test_a_heic_that_describes_its_colours_by_codes_equals_the_srgb_copy(tmp_path):
    heif = pillow_heif.from_pillow(Image.fromarray(display_p3(RGB)[0]))
    heif.save(tmp_path / "a.heic", quality=-1, chroma=444, color_primaries=12, transfer_characteristics=13)
    assert np.abs(decoded(tmp_path / "a.heic") - RGB).mean() < 1.5


@pytest.mark.parametrize(("transfer", "coded"), [(16, 0.58), (18, 0.75)], ids=["PQ", "HLG"])
def test_the_reference_white_of_high_dynamic_range_is_white(transfer, coded):
    image = Image.fromarray(np.rint([[255 * coded, 240 * coded]]).astype(np.uint8))
    image.info["nclx_profile"] = {"color_primaries": 9, "transfer_characteristics": transfer}
    ((white, darker),) = decoded(image)[..., 0]
    assert 210 < darker < 245 < 252 < white


def test_a_200_megapixel_jpeg_is_decoded_at_a_smaller_size(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)  # As the command line does.
    path = saved(tmp_path, Image.new("L", (16320, 12240), 90), "a.jpg")
    assert (as_pictures(path)[0].size, decoded(path).shape) == ((16320, 12240), (1530, 2040, 3))


@pytest.mark.parametrize(("name", "zoom"), [("a.png", 1), ("a.tif", 1), ("a.jpg", 80)])
def test_a_box_is_in_pixels_of_the_upright_picture_at_its_full_size(tmp_path, name, zoom):
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = Image.fromarray(np.rot90(GREY)).resize((40 * zoom, 60 * zoom), Image.Resampling.NEAREST)
    (picture,) = as_pictures(saved(tmp_path, stored, name, exif=exif))
    part = replace(picture, box=Box(*(zoom * side for side in (20, 5, 60, 35))))
    assert np.abs(np.asarray(part.image().resize((40, 30), Image.Resampling.BOX), int) - GREY[5:35, 20:]).mean() < 1
    assert (part.size, part.whole().digest) == ((60 * zoom, 40 * zoom), picture.digest)
    with pytest.raises(OneshotError, match="outside the upright picture"):
        replace(picture, box=Box(0, 0, 10, 41 * zoom)).image()
