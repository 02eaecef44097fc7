"""Writes snapshots with no JVM. Each module does what the Java class that it names does."""
