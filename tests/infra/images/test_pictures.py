import numpy as np
import pytest
from PIL import Image

from infra.images.failure import ImageError
from infra.images.pictures import decode
from tests.support.pictures import picture, saved

PHOTO = picture(colour=(200, 120, 60))
GREY = PHOTO.convert("L")


def difference(data, expected):
    decoded = decode(data, 10**6, 256)
    assert (decoded.mode, decoded.size) == ("RGB", expected.size)
    return np.abs(np.array(decoded, float) - np.array(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_formats(format):
    assert difference(saved(PHOTO, format), PHOTO) < 4


@pytest.mark.parametrize(
    "image, format, expected",
    [
        (GREY, "JPEG", GREY),
        (GREY.convert("LA"), "PNG", GREY),
        (Image.fromarray(np.array(GREY, np.uint16) * 257), "PNG", GREY),
        (PHOTO.convert("CMYK"), "JPEG", PHOTO),
        (PHOTO.quantize(), "PNG", PHOTO),
        (Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "WEBP", Image.new("RGB", (9, 9), "white")),
    ],
)
def test_modes(image, format, expected):
    assert difference(saved(image, format), expected) < 4


def test_a_transparent_palette_entry_is_white():
    assert difference(saved(Image.new("P", (4, 4)), transparency=0), Image.new("RGB", (4, 4), "white")) == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_rotation_is_undone(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert difference(saved(PHOTO.rotate(90, expand=True), format, exif=exif), PHOTO) < 4


def test_damaged_exif_does_not_cost_the_picture():
    assert difference(saved(PHOTO, "PNG", exif=b"Exif\0\0nonsense"), PHOTO) == 0


@pytest.mark.parametrize(
    "data, reason, retry",
    [
        (b"", "empty", True),
        (b"<html>Not found</html>", "not a picture", False),
        (saved(PHOTO, "EPS"), "not a picture", False),
        (saved(PHOTO, "JPEG")[:900], "broken", True),
        (saved(Image.new("1", (2000, 2000))), "max_pixels", False),
    ],
    ids=["empty", "html", "postscript", "truncated", "oversized"],
)
def test_a_bad_picture_says_why(data, reason, retry):
    with pytest.raises(ImageError, match=reason) as caught:
        decode(data, 10**6, 256)
    assert caught.value.retry == retry
