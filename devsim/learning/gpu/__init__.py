"""The bank as torch tensors on a GPU. All but `graphs` and `kernel` runs on any torch device."""
