"""Data, models and the store that trains them."""
