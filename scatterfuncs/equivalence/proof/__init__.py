"""Proves two graphs the same from their structure, or finds the first nodes that differ."""
