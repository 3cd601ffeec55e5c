"""Who meets whom, and when. No torch."""
