"""Files in, a `Trace` out. `options` is light; the rest loads pyarrow, so import it late."""
