"""Robust mean and covariance by Li and Ye's quantum-entropy filter."""
