"""What can be known of a graph before it runs: element types, shapes and index patterns."""
