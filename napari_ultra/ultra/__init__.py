"""ULTRA (Li et al., MICCAI 2022): the model, its training and its evaluation.

The modules that scoring uses do not import torch, so scoring on a CPU never does.
"""
