"""The kinds of file that a folder is read for. Java's Media has the same."""

from typing import NamedTuple


class Media(NamedTuple):
    column: str
    """The column of the files' bytes, and the value of the jar's option `media`."""
    plural: str
    extensions: tuple[str, ...]

    def has(self, name: str) -> bool:
        return name.rpartition(".")[2].lower() in self.extensions


IMAGE = Media(
    "image", "images", ("jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "gif", "bmp")
)
AUDIO = Media("audio", "audio files", ("wav", "wave", "flac", "mp3", "ogg", "oga", "opus"))
