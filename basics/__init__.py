"""What every package uses: errors, terminal output, atomic files, seeds and settings."""
