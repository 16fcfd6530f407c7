"""The program behind scripts/demo."""
