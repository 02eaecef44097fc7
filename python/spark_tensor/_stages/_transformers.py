"""The stages that need no fitting."""

import json
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from spark_tensor import images
from spark_tensor._images._program import ImageProgram
from spark_tensor._stages import _fitting, _pretrained
from spark_tensor._stages._model import PreprocessorModel
from spark_tensor._stages._stage import Settings, Stage


class StepTransformer(Stage, Transformer):
    _build_steps: ClassVar[Callable[[Settings], str]]

    def _text(self) -> str:
        return type(self)._build_steps(Settings(self))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return PreprocessorModel([self._text()]).transform(dataset)


class TensorNormalizer(StepTransformer):
    """Computes `(x - mean) / std` with the values that you give. It needs no fitting.

    Args:
        inputCol: The column to read.
        outputCol: The result's name. By default, it replaces the input.
        mean: One value, or one for each channel.
        std: As many values as `mean`.
        axis: A row's axis of channels, by default the last.
        dtype: The result's floating dtype, by default float32.
    """

    _build_steps = _fitting.normalizer

    def __init__(
        self,
        inputCol: str | None = None,
        *,
        outputCol: str | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        axis: int | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(locals())


class ImagePreparer(StepTransformer):
    """Turns image files, or uint8 tensors of `[height, width, channels]`, into a network's input.

    Give either `steps`, or the arguments from `resize` to `upright`. Those resize, crop the centre,
    divide by 255 and normalize, to float32 of `[channels, height, width]`. Either way, all results
    must have one size.

    Args:
        inputCol: The column to read.
        outputCol: The result's name. By default, it replaces the input.
        resize: The shorter side, or the height and width, in pixels.
        method: The interpolation for `resize`, by default "bilinear".
        crop: The side, or the height and width, of the centre to keep.
        mean: What to subtract from each channel after the division. Its length is the number of
            channels. By default, three zeros.
        std: What to divide each channel by. By default, ones.
        upright: Whether a file's EXIF orientation is applied. By default it is.
        steps: A loader's steps from `spark_tensor.images`. Random crops become centre crops, and
            random flips and functions are left out. A function that is not random is refused.
    """

    _build_steps = _fitting.image_preparer

    def __init__(
        self,
        inputCol: str | None = None,
        *,
        outputCol: str | None = None,
        resize: int | Sequence[int] | None = None,
        method: str | None = None,
        crop: int | Sequence[int] | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        upright: bool | None = None,
        steps: Sequence[images.Step | Callable[[Any], Any]] | None = None,
    ) -> None:
        crop = (crop, crop) if isinstance(crop, int) else crop
        stored = None if steps is None else json.dumps(ImageProgram.of(steps).stored())
        super().__init__(locals() | {"steps": stored})


class TextTokenizer(
    StepTransformer,
    params=("inputCol", "tokenizer", "outputCol", "maxLength", "specialTokens", "truncateLeft"),
):
    """Turns strings into ragged int32 token ids, as `tokenize` does. It needs no fitting.

    The stage fetches its tokenizer when it is made. A saved pipeline or model holds all of it.

    Args:
        inputCol: The column to read.
        tokenizer: A name on the Hugging Face Hub, a folder, or a tokenizer of `transformers`.
        outputCol: The result's name, by default "input_ids".
        maxLength: Truncates a row to this many ids, special tokens included. By default nothing is
            truncated.
        specialTokens: Whether the tokenizer adds its own tokens around a text. By default it does.
    """

    _build_steps = _fitting.text_tokenizer

    def __init__(
        self,
        inputCol: str | None = None,
        tokenizer: Any = None,
        *,
        outputCol: str | None = None,
        maxLength: int | None = None,
        specialTokens: bool | None = None,
    ) -> None:
        given = dict(locals())
        if tokenizer is not None:
            found = _pretrained.fetch(tokenizer)
            given |= {"tokenizer": found.definition, "truncateLeft": found.truncate_left}
        super().__init__(given)
