import numpy as np
import pytest
import spark_tensor as st
from PIL import Image
from spark_tensor import ml

import torch


@pytest.mark.deployed
def test_resnet_scores_image_files_in_the_jvm_as_torch_does(spark, tmp_path):
    from transformers import ResNetForImageClassification

    random = np.random.default_rng(0)
    (tmp_path / "files").mkdir()
    for i in range(6):
        coarse = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8))
        image = coarse.resize((300 + 20 * i, 380 - 20 * i), Image.Resampling.BICUBIC)
        image.save(tmp_path / "files" / f"{i}.{'png' if i % 2 else 'jpg'}")
    files = spark.read.format("binaryFile").load(str(tmp_path / "files"))
    prepare = ml.ImagePreparer(
        "content",
        outputCol="image",
        resize=256,
        crop=224,
        mean=[0.485, 0.456, 0.406],
        std=[0.229, 0.224, 0.225],
    )
    network = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    st.save_model(tmp_path / "model", network, files, features=["image"], preprocessor=prepare)

    scored = st.predict(files, tmp_path / "model", keep=["path"], batch_size=4)
    logits = st.to_numpy(scored.orderBy("path"))["logits"]
    images = st.to_numpy(prepare.transform(files).orderBy("path").select("path", "image"))["image"]
    with torch.no_grad():
        expected = network(torch.as_tensor(images)).logits.numpy()
    assert logits.shape == (6, 1000) and np.ptp(expected, axis=0).max() > 1
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
