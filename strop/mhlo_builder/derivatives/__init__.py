"""Reverse-mode differentiation. Primitives have rules, and composites get theirs from those."""

from .backpropagation import gradients

__all__ = ["gradients"]
