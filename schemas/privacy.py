"""The one threshold behind every rule that keeps a summary from showing a person."""

SMALLEST_GROUP = 5
"""No count, mean, median, bin or leaf that leaves the warehouse rests on fewer people."""
