/**
 * Parsers and writers for npy, npz, safetensors and Arrow IPC. Their errors do not name the file;
 * callers add that.
 */
@NullMarked
package io.sparktensor.internal.formats;

import org.jspecify.annotations.NullMarked;
