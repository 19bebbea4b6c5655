"""What reads the library's functions and marks out of stored models, of this release and of earlier ones."""
