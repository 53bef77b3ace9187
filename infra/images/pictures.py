"""Pictures as people have them, brought to upright RGB."""

from contextlib import suppress
from io import BytesIO

from PIL import Image, ImageOps, UnidentifiedImageError, features

from infra.images.failure import ImageError

# Pillow knows many more, some of which it hands to other programs.
_FORMATS = [
    "JPEG",
    "PNG",
    "WEBP",
    "GIF",
    "BMP",
    "TIFF",
    *(["AVIF"] if "avif" in features.get_supported_modules() else []),
]


def decode(data: bytes, max_pixels: int, side: int) -> Image.Image:
    """`side` is the least that the caller will scale it to, which lets a large JPEG decode faster."""
    too_large = ImageError(f"it has more pixels than features.image.max_pixels ({max_pixels:,})")
    if not data:
        raise ImageError("the file is empty", retry=True)
    try:
        picture = Image.open(BytesIO(data), formats=_FORMATS)
        if picture.width * picture.height > max_pixels:
            raise too_large
        picture.draft(None, (2 * side, 2 * side))
        picture.load()
        # Damaged EXIF is common, and leaves the pixels sound.
        with suppress(Exception):
            ImageOps.exif_transpose(picture, in_place=True)
        return _rgb(picture)
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ImageError(f"it is not a picture in one of {', '.join(_FORMATS)}") from None
    except Exception as error:  # A damaged file makes Pillow's decoders raise nearly anything.
        # A truncated file may still be on its way.
        raise ImageError(f"the picture is broken: {error}", retry="truncated" in str(error).lower()) from None


def _rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):
        # Converting 16-bit grey directly would clip all but the darkest pixels to white.
        picture = picture.convert("I").point(lambda value: value / 257).convert("L")
    if picture.has_transparency_data:
        # What lies under transparent pixels is arbitrary. A page shows white there.
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
