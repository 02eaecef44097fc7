"""A model's stored preprocessing steps, in NumPy and PyArrow. It needs no PySpark and no JVM.

Each step has the name, the JSON and the results of its twin in Java's `internal/preprocess`.
`golden-steps.jsonl` holds the two equal. `_stored` reads and writes steps, and `_step` runs them.
"""
