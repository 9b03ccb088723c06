"""ULTRA (Li et al., MICCAI 2022): the model, its training and its evaluation.

`model`, `description`, `readout` and `views` do not import torch, so scoring on a CPU never does.
"""
