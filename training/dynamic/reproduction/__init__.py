"""The experiments of the GRACIE paper, run again."""
