"""Human evaluation: write blind sheets that compare systems, and tally the judges' answers."""
