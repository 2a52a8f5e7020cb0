"""How each model and its inputs are made, a module per family.

Recipes import PyTorch, transformers and the like inside their functions: timing a model that is
already in the cache needs none of them.
"""
