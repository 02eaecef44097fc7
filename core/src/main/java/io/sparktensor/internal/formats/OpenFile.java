package io.sparktensor.internal.formats;

import java.io.Closeable;

/** A file that holds a descriptor or a connection. One thread reads it. */
public interface OpenFile extends FileBytes, Closeable {}
