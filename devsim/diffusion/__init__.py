"""The theory: how influence spreads over contacts. No torch."""
