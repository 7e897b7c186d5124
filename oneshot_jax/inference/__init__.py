"""Ways from a prior and examples to a posterior. None of them knows any model."""
