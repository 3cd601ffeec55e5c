"""Data, models and the bank that trains them."""
