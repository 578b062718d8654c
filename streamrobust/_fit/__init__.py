"""Which passes a covariance fit runs: its reductions, the sample and the rounds."""
