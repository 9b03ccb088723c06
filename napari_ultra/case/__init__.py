"""Slides, their tumour beds and the pathologist's review, turned into a Residual Cancer Burden."""
