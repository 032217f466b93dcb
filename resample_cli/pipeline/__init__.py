"""From file to file: plan tiles under a budget, overlap the stages, and run batches."""
