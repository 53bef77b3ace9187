"""The O³ERS paper's item context (§4.1.1). Built from all of a data set's tags, it leaks the future."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds

from policy.worlds.dataset import Dataset
from schemas.errors import UserError
from schemas.tags import tag_key

COMPONENTS = 25


def with_tag_features(data: Dataset) -> Dataset:
    """Gives each item the principal components of its tags' TF-IDF as its `embedding`."""
    columns: dict[str, int] = {}
    uses = [
        (item, columns.setdefault(tag_key(tag), len(columns)))
        for (_, item), tags in data.tags.items()
        for tag in tags
    ]
    shape = (len(data.items), len(columns))
    if min(shape) < 2:
        raise UserError(f"{data.name} has too few tags to make features of; leave the tag features out")
    counts = sparse.csr_array((np.ones(len(uses)), np.transpose(uses)), shape=shape)
    weights = counts * np.log((1 + shape[0]) / (counts > 0).sum(axis=0))
    weights = sparse.csr_array(weights / np.maximum(np.sqrt((weights**2).sum(axis=1)), 1e-12)[:, None])
    mean = weights.mean(axis=0)
    centred = LinearOperator(
        shape,
        matvec=lambda v: weights @ v.ravel() - mean @ v.ravel(),
        rmatvec=lambda u: weights.T @ u.ravel() - mean * u.sum(),
        dtype=float,
    )
    start = np.random.default_rng(0).normal(size=min(shape))
    left, values, _ = svds(centred, k=min(COMPONENTS, min(shape) - 1), v0=start)
    items = [
        item.model_copy(update={"embedding": vector})
        for item, vector in zip(data.items, (left * values).tolist(), strict=True)
    ]
    return replace(data, name=f"{data.name}, with tag features that leak the future", items=items)
