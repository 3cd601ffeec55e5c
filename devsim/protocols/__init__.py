"""What two devices do when they meet."""
