"""The store as torch tensors on a GPU. All but `graphs` and `kernels` runs on any torch device."""
