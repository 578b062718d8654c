"""Thin scikit-learn classes on one base, and their stored forms."""
