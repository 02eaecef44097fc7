"""Preprocessors, as stages of a pyspark.ml Pipeline: see docs/prepare.md.

Columns that a stage does not write pass through.
"""

from pyspark.ml import PipelineModel, Transformer

from spark_tensor._stages._batch_mapper import BatchMapper
from spark_tensor._stages._estimators import (
    Concatenator,
    StepEstimator,
    TensorHashingEncoder,
    TensorImputer,
    TensorMinMaxScaler,
    TensorOneHotEncoder,
    TensorOrdinalEncoder,
    TensorStandardScaler,
)
from spark_tensor._stages._model import PreprocessorModel, ScalerStatistics
from spark_tensor._stages._transformers import (
    ImagePreparer,
    StepTransformer,
    TensorNormalizer,
    TextTokenizer,
)
from spark_tensor._tensor._errors import TensorError

__all__ = [
    "BatchMapper",
    "Concatenator",
    "ImagePreparer",
    "PreprocessorModel",
    "ScalerStatistics",
    "TensorHashingEncoder",
    "TensorImputer",
    "TensorMinMaxScaler",
    "TensorNormalizer",
    "TensorOneHotEncoder",
    "TensorOrdinalEncoder",
    "TensorStandardScaler",
    "TextTokenizer",
    "chain",
]


def chain(*stages: Transformer) -> PreprocessorModel:
    """Joins stages into one `PreprocessorModel`, which runs them in one pass over the data.

    Args:
        *stages: Fitted stages of this module, those that need no fitting, and `PipelineModel`s of
            those. A `BatchMapper` and Spark's own stages are refused.
    """
    steps: list[str] = []
    for stage in stages:
        if isinstance(stage, PipelineModel):
            steps += chain(*stage.stages)._chain()
        elif isinstance(stage, PreprocessorModel):
            steps += stage._chain()
        elif isinstance(stage, StepTransformer):
            steps.append(stage._text())
        elif isinstance(stage, BatchMapper):
            raise TensorError("A chain holds no code. Keep a BatchMapper in its PipelineModel.")
        else:
            remedy = (
                "Fit it first."
                if isinstance(stage, StepEstimator)
                else (
                    "Use those of spark_tensor.ml; or save the model without it, and give it to predict as the preprocessor."
                )
            )
            raise TensorError(f"A server could not run this {type(stage).__name__}. {remedy}")
    return PreprocessorModel(steps)


# Stored pipelines and pickles name a class by its module, which must be this one for ever.
for _name in __all__:
    globals()[_name].__module__ = __name__
