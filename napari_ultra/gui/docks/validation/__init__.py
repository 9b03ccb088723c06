"""The Validation dock: draw a sample, read it blind, and write its report."""
