"""Writes images into a folder, and prints a call, a tolerance and Pillow's result for each case."""

import struct
import sys
import textwrap
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

FOLDER = Path(sys.argv[1])
MODES = {"gray": "L", "gray_alpha": "LA", "rgb": "RGB", "rgba": "RGBA"}
NOISE = np.random.default_rng(4).integers(0, 256, (5, 7, 4), np.uint8)
RGBA = Image.merge("RGBA", [band.resize((41, 30)) for band in Image.fromarray(NOISE).split()])
RGB = RGBA.convert("RGB")


def case(name, call, tolerance, expected):
    array = np.atleast_3d(expected)
    shape = ",".join(map(str, array.shape))
    print(name, call, tolerance, array.dtype, shape, array.tobytes().hex(), sep="\t")


def save(name, image, **options):
    image.save(FOLDER / name, **options)
    return Image.open(FOLDER / name)


profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
inks = Image.merge("CMYK", RGBA.split())
files = {
    "rgb.png": (RGB, {}),
    "rgba.png": (RGBA, {}),
    "gray.png": (RGB.convert("L"), {}),
    "gray_alpha.png": (RGBA.convert("LA"), {}),
    "bits.png": (RGB.convert("1"), {}),
    "palette.png": (RGB.quantize(100), {}),
    "palette4.png": (RGB.quantize(9), {"bits": 4, "transparency": 2}),
    "keyed.png": (RGB, {"transparency": RGB.getpixel((3, 3))}),
    "rgb.jpg": (RGB, {}),
    "full.jpg": (RGB, {"subsampling": 0, "quality": 95, "icc_profile": profile}),
    "progressive.jpg": (RGB, {"progressive": True}),
    "untransformed.jpg": (RGB, {"keep_rgb": True}),
    "gray.jpg": (RGB.convert("L"), {}),
    "cmyk.jpg": (inks, {}),
    "rgb.webp": (RGB, {"lossless": True}),
    "rgba.webp": (RGBA, {"lossless": True, "exact": True}),
    "lossy.webp": (RGB, {}),
    "lossy_alpha.webp": (RGBA, {}),
    "frames.webp": (RGB, {"lossless": True, "save_all": True, "append_images": [RGB.rotate(9)]}),
    "rgb.tif": (RGB, {"compression": "tiff_lzw", "icc_profile": srgb}),
    "rgba.tif": (RGBA, {"compression": "tiff_adobe_deflate"}),
    "gray.tif": (RGB.convert("L"), {}),
    "bits.tif": (RGB.convert("1"), {"compression": "group4"}),
    "palette.tif": (RGB.quantize(100), {}),
    "cmyk.tif": (inks, {}),
    "lossy.tif": (RGB, {"compression": "jpeg"}),
    "palette.gif": (RGB.quantize(100), {"transparency": 2}),
    "frames.gif": (RGB, {"save_all": True, "append_images": [RGB.rotate(9)]}),
    "rgb.bmp": (RGB, {}),
    "palette.bmp": (RGB.quantize(100), {}),
    "bits.bmp": (RGB.convert("1"), {}),
}
for name, (image, options) in files.items():
    stored = save(name, image, **options).convert("RGBA")
    for mode, code in MODES.items():
        call = f"tensor_decode_image(content, '{mode}')"
        tolerance = int(name.endswith("jpg") or "lossy" in name)
        if tolerance and name.endswith("webp"):  # The JVM's reader does not interpolate colours.
            tolerance = 3 if "gray" in mode else 33
        case(name, call, tolerance, stored.convert(code))
whole = (FOLDER / "palette.gif").read_bytes()
(FOLDER / "part.gif").write_bytes(whole[:6] + bytes([50, 0, 33, 0]) + whole[10:])
case(
    "part.gif",
    "tensor_decode_image(content, 'rgba')",
    0,
    Image.open(FOLDER / "part.gif").convert("RGBA"),
)

unchanged = "tensor_decode_image(content, 'unchanged')"
for name in ("rgba.png", "gray.png", "gray_alpha.png", "gray.jpg"):
    case(name, unchanged, 0, Image.open(FOLDER / name))
adobe = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
key = b"tRNS" + bytes(6)
stray = b"\0\0\0\6" + key + zlib.crc32(key).to_bytes(4, "big")
for name, at, part in (("rgb.jpg", 20, adobe), ("rgba.png", 33, stray)):
    plain = (FOLDER / name).read_bytes()
    (FOLDER / f"odd_{name}").write_bytes(plain[:at] + part + plain[at:])
    case(f"odd_{name}", unchanged, 1, Image.open(FOLDER / f"odd_{name}"))
for name in ("palette.png", "palette4.png", "gray.png"):
    case(name, "tensor_decode_image(content, 'index')", 0, Image.open(FOLDER / name))
deep = NOISE[:, :, 0].astype(np.uint16) * 255
save("deep.png", Image.fromarray(deep))
case("deep.png", unchanged, 0, deep)
case("deep.png", "tensor_decode_image(content, 'gray')", 0, (deep >> 8).astype(np.uint8))

for orientation in range(1, 9):
    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation % 2]
    for name in (f"turned{orientation}.jpg", f"turned{orientation}.png"):
        stored = save(name, RGB, exif=exif)
        case(name, "tensor_decode_image(content)", 1, ImageOps.exif_transpose(stored))
        case(name, "tensor_decode_image(content, 'rgb', false)", 1, stored)
    if orientation in (3, 6):
        stored = save(name := f"turned{orientation}.webp", RGB, exif=exif, lossless=True)
        case(name, "tensor_decode_image(content)", 0, ImageOps.exif_transpose(stored))
        stored = save(name := f"turned{orientation}.tif", RGB, exif=exif)
        case(name, "tensor_decode_image(content, 'rgb', false)", 0, stored)


def profile_text(orientation, prefix=b"Exif\0\0"):
    """Returns EXIF as ImageMagick writes it into a PNG."""
    exif = Image.Exif()
    exif[0x112] = orientation
    data = prefix + exif.tobytes()[6:]
    return f"\nexif\n{len(data):8}\n" + "\n".join(textwrap.wrap(data.hex(), 24)) + "\n"


def texts(add, *arguments, **options):
    info = PngImagePlugin.PngInfo()
    add(info, *arguments, **options)
    return {"pnginfo": info}


RAW, TEXT = "Raw profile type exif", PngImagePlugin.PngInfo.add_text
WIDE = PngImagePlugin.PngInfo.add_itxt
profiles = {
    "text": texts(TEXT, RAW, profile_text(6)),
    "bare": texts(TEXT, RAW, profile_text(8, b"")),
    "zipped": texts(TEXT, RAW, profile_text(5), zip=True),
    "wide": texts(WIDE, RAW, profile_text(7), "en", "EXIF"),
    "wide_zipped": texts(WIDE, RAW, profile_text(3), zip=True),
    "other": texts(TEXT, "Raw profile type iptc", profile_text(6)),
    "both": texts(TEXT, RAW, profile_text(6)) | {"exif": exif},
}
for name, options in profiles.items():
    upright = ImageOps.exif_transpose(save(f"profile_{name}.png", RGB, **options))
    case(f"profile_{name}.png", "tensor_decode_image(content)", 0, upright)
save("profile_damaged.png", RGB, **texts(TEXT, RAW, "\nexif\n3\nxyz"))
case("profile_damaged.png", "tensor_decode_image(content)", 0, RGB)


def directory(*orientations, kind=3):
    """Returns big-endian EXIF with an entry for each orientation, as a short or a long."""
    form = ">HHIH2x" if kind == 3 else ">HHII"
    entries = b"".join(struct.pack(form, 0x112, kind, 1, each) for each in orientations)
    return b"MM\0*" + struct.pack(">IH", 8, len(orientations)) + entries + bytes(4)


def segment(exif):
    return b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif


def chunk(kind, data, checksum=None):
    checksum = zlib.crc32(kind + data) if checksum is None else checksum
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)


def inserted(name, into, at, part, turned):
    """Adds a case for a file with some more bytes, which may have an orientation of 6."""
    plain, image = (FOLDER / into).read_bytes(), Image.open(FOLDER / into).convert("RGB")
    (FOLDER / name).write_bytes(plain[:at] + part + plain[at:])
    expected = image.transpose(Image.Transpose.ROTATE_270) if turned else image
    case(name, "tensor_decode_image(content)", int(into.endswith("jpg")), expected)


for name, part, turned in [
    ("first_of_two", segment(directory(6)) + segment(directory(1)), True),
    ("first_alone", segment(directory(6)) + segment(directory()), True),
    ("second_alone", segment(directory()) + segment(directory(6)), False),
    ("continued", segment(directory(6)[:12]) + segment(directory(6)[12:]), True),
    ("two_markers", segment(b"Exif\0\0" + directory(6)), True),
    ("two_entries", segment(directory(3, 6)), True),
    ("long", segment(directory(6, kind=4)), True),
    ("padded", b"\xff\xff" + segment(directory(6)) + b"\0\0\0", True),
]:
    inserted(f"exif_{name}.jpg", "rgb.jpg", 2, part, turned)
plain = (FOLDER / "cmyk.jpg").read_bytes()
transform = plain.index(b"Adobe") + 11
(FOLDER / "ycck.jpg").write_bytes(plain[:transform] + b"\2" + plain[transform + 1 :])
case("ycck.jpg", "tensor_decode_image(content)", 1, Image.open(FOLDER / "ycck.jpg").convert("RGB"))
inserted("exif_inks.jpg", "cmyk.jpg", 2, segment(directory(6)) + segment(directory(3)), True)
large = b"name\0\0" + zlib.compress(bytes(1_500_000))
for name, part, turned in [
    ("large_profile", chunk(b"iCCP", large), False),
    ("large_text", chunk(b"zTXt", large) + chunk(b"eXIf", directory(6)), True),
    ("note_checksum", chunk(b"tEXt", b"a\0b", 0), False),
    ("damaged_notes", chunk(b"zTXt", b"a\0\0xyz") + chunk(b"pHYs", b"\0"), False),
    ("exif_keyword", chunk(b"tEXt", b"exif\0" + directory(6)), False),
    ("raw_profile", chunk(b"tEXt", f"{RAW}\0{profile_text(6)}".encode()), True),
]:
    for into in ("rgb.png", "palette.png"):
        inserted(f"{name}_{into}", into, 33, part, turned)
xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
for name, options in {
    "xmp.tif": {"tiffinfo": {700: xmp}},
    "xmp.webp": {"xmp": xmp, "lossless": True},
}.items():
    save(name, RGB, **options)
    case(name, "tensor_decode_image(content)", 0, RGB)
swapped = srgb.replace(b"rXYZ", b"@@@@").replace(b"gXYZ", b"rXYZ").replace(b"@@@@", b"gXYZ")
for name, profile in {"swapped.webp": swapped, "damaged_profile.webp": b"junk" * 40}.items():
    save(name, RGB, lossless=True, icc_profile=profile)
    case(name, "tensor_decode_image(content)", 0, RGB)
patch = Image.new("RGBA", RGB.size)
patch.paste(RGB.crop((0, 0, 9, 7)), (10, 14))
stored = save("part.webp", patch, lossless=True, save_all=True, append_images=[RGBA])
case("part.webp", "tensor_decode_image(content, 'rgba')", 0, stored.convert("RGBA"))
save("big.tif", RGB, big_tiff=True, tiffinfo={0x112: 3})
case("big.tif", "tensor_decode_image(content)", 0, RGB.rotate(180))
for depth, row in {1: b"\x60", 2: b"\x1b", 4: b"\x01\x2f", 8: b"\0\1\2\xff"}.items():
    levels = np.array([{1: [0, 1, 1, 0], 2: [0, 1, 2, 3]}.get(depth, [0, 1, 2, 2**depth - 1])])
    (FOLDER / (name := f"keyed{depth}.png")).write_bytes(
        (FOLDER / "gray.png").read_bytes()[:8]
        + chunk(b"IHDR", struct.pack(">IIB4x", 4, 1, depth))
        + chunk(b"tRNS", b"\0\1")
        + chunk(b"IDAT", zlib.compress(b"\0" + row))
        + chunk(b"IEND", b"")
    )
    case(name, "tensor_decode_image(content, 'index')", 0, levels.astype(np.uint8))
    pairs = np.dstack([levels * 255 // (2**depth - 1), (levels != 1) * 255]).astype(np.uint8)
    case(name, "tensor_decode_image(content, 'gray_alpha')", 0, pairs)

decoded = "tensor_decode_image(content)"
floats = RGB.convert("L").convert("F")
for height, width in ((9, 8), (30, 17), (64, 90), (1, 1)):
    for method in ("nearest", "bilinear", "bicubic"):
        call = f"tensor_resize_image(%s, {height}, {width}, '{method}')"
        how = Image.Resampling[method.upper()]
        case("rgb.png", call % decoded, 1, RGB.resize((width, height), how))
        gray = "tensor_cast(tensor_decode_image(content, 'gray'), 'float32')"
        case("rgb.png", call % gray, 1e-4, floats.resize((width, height), how))
shorter = RGB.resize((27, 20), Image.Resampling.BILINEAR)
case("rgb.png", f"tensor_resize_image({decoded}, 20)", 1, shorter)
case("rgb.png", f"tensor_crop_image({decoded}, 10, 11)", 0, RGB.crop((15, 10, 26, 20)))
case("rgb.png", f"tensor_crop_image({decoded}, 10, 11, 2, 30)", 0, RGB.crop((30, 2, 41, 12)))
