"""From known classes to a calibrated scorer."""
