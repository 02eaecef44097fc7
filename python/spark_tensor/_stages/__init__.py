"""What is behind the stages of `spark_tensor.ml`: their params, fitting and applying."""
