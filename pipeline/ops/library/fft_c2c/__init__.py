"""Complex FFT over one to three axes."""
