"""Result folders, statistics, figures and the report."""
