"""The papers' methods and ours, trained with equal budgets and scored on the same frames."""
