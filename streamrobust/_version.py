"""The one place where the version is written. The build reads it from here."""

__version__ = "0.2.0"
