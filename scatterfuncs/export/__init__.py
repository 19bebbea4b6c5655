"""From script functions to models that run: linking, targets, opsets and sessions."""
