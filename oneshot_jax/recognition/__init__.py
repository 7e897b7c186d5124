"""What users hold: taught classes, predictions and saved files."""
