"""The fit of a `Monitor`: from healthy rows in time order to the law of their pairs, and its thresholds."""
