"""Encoders that store one image in many formats. Most take uint8 RGB of shape (height, width, 3), and return bytes."""

import io
import struct
from functools import partial

import cv2
import imagecodecs
import nistitl
import numpy as np
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

import ghfr

COVER_SHEET = cv2.putText(np.full((400, 300, 3), 255, np.uint8), "FAX: 3 pages", (20, 60), 0, 1, (0, 0, 0), 2)


def convert_to_gray(pixels):
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def convert_to_narrow_range(pixels):
    """Return uint16 grayscale that uses only 256 consecutive values, as an infrared sensor might."""
    return convert_to_gray(pixels).astype(np.uint16) + 30_000


def add_defective_pixels(array, *defect_values):
    """Return a copy of `array` with one pixel in 1,000 set to each of `defect_values`."""
    array, rng = array.copy(), np.random.default_rng(0)
    for value in defect_values:
        array[rng.random(array.shape) < 0.001] = value
    return array


def build_exif(**tags):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
    return exif


def encode_pixels(pixels, image_format="PNG", mode=None, **options):
    """Encode `pixels` with Pillow, after converting them to any `mode`."""
    file, image = io.BytesIO(), Image.fromarray(pixels)
    if mode:
        image = image.convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(file, image_format, **options)
    return file.getvalue()


def encode_multipage(image_format, first_page, *other_pages):
    return encode_pixels(first_page, image_format, save_all=True, append_images=[*map(Image.fromarray, other_pages)])


def encode_tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def encode_with_orientation(pixels, orientation, image_format="JPEG"):
    """Store `pixels` transformed so that the EXIF `orientation` displays them upright."""
    if orientation in (2, 4, 5, 7):
        pixels = pixels[:, ::-1]
    quarter_turns = (0, 0, 2, 2, 1, 1, 3, 3)[orientation - 1]
    return encode_pixels(np.rot90(pixels, quarter_turns), image_format, exif=build_exif(Orientation=orientation))


def encode_fax(pixels, vertical_dpi):
    size = 1728, round(1728 * pixels.shape[0] / pixels.shape[1] * vertical_dpi / 204)
    return encode_pixels(cv2.resize(pixels, size), "TIFF", "1", compression="group4", dpi=(204, vertical_dpi))


def encode_scanned_page(pixels):
    """Encode an A4 page at 600 dpi, with `pixels` 3 cm wide near a corner."""
    page = Image.new("L", (4960, 7016), 255)
    page.paste(Image.fromarray(pixels).resize((700, 700 * pixels.shape[0] // pixels.shape[1])), (3900, 400))
    return encode_pixels(np.asarray(page), "JPEG")


def encode_40_megapixels(pixels):
    scale = np.sqrt(40e6 / pixels[..., 0].size)
    return encode_pixels(cv2.resize(pixels, None, fx=scale, fy=scale), "JPEG")


def encode_tight_crop(pixels, margin):
    """Crop `pixels` to the detected landmarks plus `margin`, which is in eye distances."""
    landmarks = ghfr.find_faces(pixels)[0]
    margin_pixels = margin * np.hypot(*(landmarks[1] - landmarks[0]))
    corners = [landmarks.min(axis=0) - margin_pixels, landmarks.max(axis=0) + margin_pixels]
    (left, top), (right, bottom) = np.maximum(corners, 0).astype(int)
    return encode_pixels(pixels[top:bottom, left:right])


def encode_tiff_sub_ifd(pixels):
    """Encode a BigTIFF whose first page is a thumbnail, with `pixels` in its SubIFD."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, bigtiff=True) as writer:
        writer.write(pixels[::8, ::8], subfiletype=1, subifds=1)
        writer.write(pixels)
    return file.getvalue()


def encode_png_with_large_xmp(pixels):
    png_info = PngImagePlugin.PngInfo()
    png_info.add_itxt("XML:com.adobe.xmp", "<li>crop</li>" * 300_000, zip=True)
    return encode_pixels(pixels, pnginfo=png_info)


def encode_jpeg_with_mistyped_exif(pixels):
    """Encode a rotated JPEG whose EXIF YResolution is a string instead of a rational."""
    tags = struct.pack(">HHI4s", 274, 3, 1, b"\0\x08") + struct.pack(">HHI4s", 283, 2, 4, b"300")
    return encode_pixels(np.rot90(pixels, 3), "JPEG", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + tags + bytes(4))


def encode_gif_with_tall_pixels(pixels):
    content = encode_pixels(pixels[::2], "GIF", "L")
    return content[:12] + bytes([32 - 15]) + content[13:]  # a pixel's width divided by its height is (byte + 15) / 64


def encode_radiometric_jpeg(raw_frame, displayed_pixels):
    """Encode a synthetic FLIR file, with `raw_frame` and the constants that convert it to temperatures."""
    frame = struct.pack("<3H26x", 2, *raw_frame.shape[::-1]) + raw_frame.astype("<u2").tobytes()
    calibration = bytearray(1024)
    struct.pack_into("<8f", calibration, 32, 0.95, 1, 293, 293, 293, 1, 0, 0.5)
    struct.pack_into("<3f", calibration, 88, 17_000, 1430, 1)
    struct.pack_into("<5f", calibration, 112, 0.0066, 0.0126, -0.0023, -0.0067, 1.9)
    struct.pack_into("<if", calibration, 776, -7000, 0.02)
    directory = struct.pack(">H10xII12xH10xII12x384x", 1, 512, len(frame), 32, 512 + len(frame), len(calibration))
    payload = struct.pack(">4s16x3I32x", b"FFF", 100, 64, 14) + directory + frame + calibration
    chunks = [payload[offset : offset + 60_000] for offset in range(0, len(payload), 60_000)]
    segments = (
        struct.pack(">2sH6s2B", b"\xff\xe1", len(chunk) + 10, b"FLIR\0\1", index, len(chunks) - 1) + chunk
        for index, chunk in enumerate(chunks)
    )
    return b"\xff\xd8" + b"".join(segments) + encode_pixels(displayed_pixels, "JPEG")[2:]


def build_nist_record(record_type, fields):
    record = nistitl.AsciiRecord(record_type)
    for field_number, value in fields.items():
        field_class = nistitl.BinaryField if isinstance(value, bytes) else nistitl.Field
        record += field_class(record_type, field_number, value)
    return record


def encode_nist_transaction(*records, profile=None):
    message = nistitl.Message()
    message.TOT = "CAR"
    if profile:
        message[0].DOM = profile
    for record in records:
        message += record
    return message.NIST


def encode_tagged_record(record_type, fields):
    """Encode an ANSI/NIST-ITL record from the raw bytes of `fields`, without the validation that `nistitl` applies."""
    body = b"".join(b"\x1d%d.%03d:%s" % (record_type, number, value) for number, value in fields.items()) + b"\x1c"
    prefix = b"%d.001:" % record_type
    return prefix + b"%08d" % (len(prefix) + 8 + len(body)) + body


def _encode_half_height(pixels, image_format, **options):
    return encode_pixels(pixels[::2], image_format, dpi=(200, 100), **options)


def _encode_rotated_half_height(pixels, image_format):
    return _encode_half_height(np.rot90(pixels), image_format, exif=build_exif(Orientation=6))


def _convert_to_narrow_rgb(pixels):
    return np.dstack([convert_to_narrow_range(pixels)] * 3)


def _append_opaque_alpha(array):
    return np.dstack([array, np.full(array.shape[:2], 65_535, np.uint16)])


def _encode_signed_tiff(pixels, dtype):
    return encode_tiff((convert_to_gray(pixels) / 2 - 40).astype(dtype))


def _encode_rotated(pixels, quarter_turns):
    return encode_pixels(np.rot90(pixels, quarter_turns))


NON_SQUARE_PIXEL_ENCODERS = {
    **{name: partial(_encode_half_height, image_format=name) for name in ("TIFF", "PNG", "JPEG", "BMP", "PDF")},
    **{f"rotated {name}": partial(_encode_rotated_half_height, image_format=name) for name in ("TIFF", "JPEG")},
    "wide pixels": lambda pixels: encode_pixels(pixels[:, ::2], "TIFF", "L", dpi=(100, 200)),
    "16-bit": lambda pixels: encode_tiff(convert_to_narrow_range(pixels)[::2], resolution=(2, 1), resolutionunit=1),
    "EXIF": lambda pixels: encode_pixels(
        pixels[::2], "JPEG", exif=build_exif(XResolution=200, YResolution=100, ResolutionUnit=2)
    ),
    "GIF": encode_gif_with_tall_pixels,
    "implausible ratio": partial(encode_pixels, image_format="JPEG", dpi=(72, 1)),
}

FORMAT_ENCODERS = {
    "PDF": partial(encode_pixels, image_format="PDF", resolution=150),
    "TIFF in a SubIFD": encode_tiff_sub_ifd,
    **{
        f"corrupt EXIF in {name}": partial(encode_pixels, image_format=name, exif=b"Exif\0\0broken")
        for name in ("JPEG", "PNG", "WEBP")
    },
    "mistyped EXIF": encode_jpeg_with_mistyped_exif,
    "large XMP": encode_png_with_large_xmp,
    "narrow 16-bit PNG with alpha": lambda pixels: imagecodecs.png_encode(
        _append_opaque_alpha(convert_to_narrow_range(pixels))
    ),
    "narrow 16-bit RGBA TIFF": lambda pixels: encode_tiff(_append_opaque_alpha(_convert_to_narrow_rgb(pixels))),
    "narrow 12-bit PPM": lambda pixels: (
        b"P6 %d %d 4095\n" % pixels.shape[1::-1] + (_convert_to_narrow_rgb(pixels) // 8).astype(">u2").tobytes()
    ),
    "8-bit WhiteIsZero": lambda pixels: encode_tiff(255 - convert_to_gray(pixels), photometric="miniswhite"),
    "16-bit WhiteIsZero": lambda pixels: encode_tiff(
        65_535 - convert_to_narrow_range(pixels), photometric="miniswhite", compression="lzw"
    ),
    **{f"{dtype} TIFF": partial(_encode_signed_tiff, dtype=dtype) for dtype in ("float16", "float64", "int16")},
    "narrow uint32 TIFF": lambda pixels: encode_tiff(convert_to_gray(pixels) + np.uint32(3_000_000_000)),
    "narrow float64 TIFF": lambda pixels: encode_tiff(300 + convert_to_gray(pixels) * 1e-6),
    "narrow 16-bit color JPEG 2000": lambda pixels: imagecodecs.jpeg2k_encode(_convert_to_narrow_rgb(pixels)),
    "JPEG 2000 in a TIFF": lambda pixels: encode_tiff(convert_to_gray(pixels), compression="jpeg2000"),
    "planar RGB float": lambda pixels: encode_tiff(
        pixels.transpose(2, 0, 1) / np.float32(255), photometric="rgb", planarconfig=2
    ),
    "gray JPEG": partial(encode_pixels, image_format="JPEG", mode="L"),
    "CMYK JPEG": partial(encode_pixels, image_format="JPEG", mode="CMYK"),
    "progressive JPEG": partial(encode_pixels, image_format="JPEG", progressive=True),
    "palette PNG": partial(encode_pixels, mode="P"),
    "transparent PNG": lambda pixels: encode_pixels(np.dstack([0 * pixels, 255 - convert_to_gray(pixels)])),
    "16-bit PNG": lambda pixels: encode_pixels(convert_to_gray(pixels) * np.uint16(257)),
    "narrow 16-bit TIFF": lambda pixels: encode_pixels(convert_to_narrow_range(pixels), "TIFF"),
    "narrow 16-bit PGM": lambda pixels: encode_pixels(convert_to_narrow_range(pixels), "PPM"),
    "narrow 16-bit color PNG": lambda pixels: cv2.imencode(".png", _convert_to_narrow_rgb(pixels))[1].tobytes(),
    "narrow 16-bit color TIFF": lambda pixels: cv2.imencode(".tif", _convert_to_narrow_rgb(pixels))[1].tobytes(),
    "hot and dead pixels": lambda pixels: encode_pixels(
        add_defective_pixels(convert_to_narrow_range(pixels), 0, 65_535)
    ),
    "float TIFF with missing values": lambda pixels: encode_pixels(
        add_defective_pixels(convert_to_gray(pixels) / np.float32(9), np.nan, np.inf, -3e38), "TIFF"
    ),
    "fine fax": partial(encode_fax, vertical_dpi=196),
    "standard fax": partial(encode_fax, vertical_dpi=98),
    **{name: partial(encode_pixels, image_format=name) for name in ("BMP", "PPM", "WEBP", "JPEG2000", "AVIF")},
    **{f"EXIF {value}": partial(encode_with_orientation, orientation=value) for value in range(1, 9)},
    "rotated TIFF": partial(encode_with_orientation, orientation=6, image_format="TIFF"),
    **{f"{90 * count} degrees": partial(_encode_rotated, quarter_turns=count) for count in (1, 2, 3)},
    "600 dpi page": encode_scanned_page,
    "40 megapixels": encode_40_megapixels,
    "ANSI/NIST-ITL": lambda pixels: encode_nist_transaction(
        build_nist_record(10, {3: "FACE", 11: "JPEGB", 999: encode_pixels(pixels, "JPEG")})
    ),
}
