"""The real stages in a simulated world: single runs, comparisons over seeds, and grid searches."""
