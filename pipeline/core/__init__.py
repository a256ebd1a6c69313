"""What every part shares: dtypes, tensors, records, results and errors."""
