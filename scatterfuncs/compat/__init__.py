"""What models stored by earlier releases need, and nothing else."""
