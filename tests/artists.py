"""Reads back what a plot has drawn."""

import numpy as np
import pandas as pd


def drawn(ax, label):
    (artist,) = (child for child in ax.get_children() if child.get_label() == label)
    return artist


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def band(ax, label):
    """The lower and upper edges of a filled band."""
    edges = pd.DataFrame(drawn(ax, label).get_paths()[0].vertices).groupby(0)[1]
    return edges.min(), edges.max()


def bars(ax, label):
    """The lower and upper ends of upright intervals."""
    return np.array(drawn(ax, label).get_segments()).T[1]
