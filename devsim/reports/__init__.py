"""What people read: figures, tables for papers, and the page."""
