"""Takes a pandas and a torchvision pipeline through every way to predict. It runs from a wheel."""

import io
import subprocess
from pathlib import Path

import numpy as np
import spark_tensor as st
from helpers import infer
from PIL import Image
from pyspark.ml import Pipeline
from spark_tensor import ml
from torchvision import transforms

import torch

prepare = transforms.Compose(
    [
        transforms.Resize(9),
        transforms.CenterCrop(8),
        transforms.ToTensor(),
        transforms.Normalize(0.5, 0.2),
    ]
)


def pixels(batch):
    return {
        "features": torch.stack([prepare(Image.open(io.BytesIO(file))) for file in batch["file"]])
    }


def photo(seed):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (12, 9 + seed, 3), np.uint8)).save(
        file, "JPEG"
    )
    return file.getvalue()


def check(spark, name, columns, stages, network):
    df = st.from_numpy(spark, columns).coalesce(1)
    fitted = Pipeline(stages=stages).fit(df)
    (batch,) = st.iter_torch_batches(fitted.transform(df))
    trained = network(batch["features"]).detach().numpy()
    st.save_model(name, network, df, features=["features"], preprocessor=fitted)
    answers = [st.to_numpy(st.predict(df, name, keep=[], trust_code=True))["output"]]
    with st.load_model(name, trust_code=True) as model:
        answers.append(model.predict(columns)["output"])
    command = Path(st.__file__).parents[1] / "bin/spark-tensor"
    options = ["--name=m", "--port=0", "--trust-code", "--python-workers=1"]
    with subprocess.Popen(
        [command, "serve", name, *options], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            answers.append(infer(server.stdout.readline().split("/")[2], columns)["output"])
        finally:
            server.terminate()
    print(name, [bool(np.abs(each - trained).max() < 1e-5) for each in answers])


def main(spark):
    trips = {"city": np.array(["Oslo", "lima", "Lima"], object), "km": np.array([1.0, 4.0, 9.0])}
    derive = ml.BatchMapper(
        lambda df: df.assign(city=df.city.str.title(), km=np.log1p(df.km)), batch_format="pandas"
    )
    stages = [
        derive,
        ml.TensorOneHotEncoder("city"),
        ml.TensorStandardScaler("km"),
        ml.Concatenator(),
    ]
    check(spark, "with-pandas", trips, stages, torch.nn.Linear(3, 2))
    photos = {"file": np.array([photo(n) for n in range(3)], object)}
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 8), torch.nn.Flatten())
    check(spark, "with-torchvision", photos, [ml.BatchMapper(pixels)], network)
