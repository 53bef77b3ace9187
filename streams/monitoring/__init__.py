"""What is measured of a running loop, and the reports made of it."""
