import numpy as np
import pytest

from policy.retrieval import bitmaps
from policy.retrieval.vectors import VectorIndex

SIZE = 18


def clustered(rng, count, centres):
    vectors = centres[rng.integers(len(centres), size=count)] + 0.3 * rng.normal(size=(count, SIZE + 1))
    return vectors.astype(np.float32)


def only(rows, count):
    bitmap = bitmaps.empty(count)
    bitmaps.put_all(bitmap, rows, True)
    return bitmap


@pytest.fixture(scope="module")
def churned():
    """An index whose vectors have all been moved or erased since they were first put."""
    rng, count = np.random.default_rng(0), 40_000
    index, vectors = VectorIndex(SIZE), np.zeros((count, SIZE + 1), np.float32)
    index.reserve(count)
    for _ in range(2):
        centres = rng.normal(size=(50, SIZE + 1))
        for rows in np.array_split(rng.permutation(count), 7):
            vectors[rows] = clustered(rng, len(rows), centres) * (rng.random((len(rows), 1)) > 0.1)
            index.put(rows, vectors[rows])
    return index, vectors, clustered(rng, 20, centres)


def test_products_are_those_of_the_latest_vectors(churned):
    index, vectors, queries = churned
    rows = np.arange(0, len(vectors), 7)
    assert np.allclose(index.products(queries[0], rows), vectors[rows] @ queries[0], atol=0.15)


def test_every_vector_but_zeros_is_listed_once(churned):
    index, vectors, queries = churned
    rows = index.near(queries[0], only(np.arange(len(vectors)), len(vectors)), len(vectors))
    assert sorted(rows) == np.flatnonzero(vectors.any(axis=1)).tolist()


@pytest.mark.parametrize("every", [1, 4])
def test_a_tenth_of_the_rows_holds_the_best_that_pass_a_filter(churned, every):
    index, vectors, queries = churned
    passing, found = np.arange(0, len(vectors), every), 0
    for query in queries:
        rows = index.near(query, only(passing, len(vectors)), len(passing) // 10)
        assert len(rows) < len(passing) // 7 and not (rows % every).any()
        found += np.isin(passing[np.argsort(-vectors[passing] @ query)[:10]], rows).sum()
    assert found >= 0.95 * 10 * len(queries)


def test_equal_vectors_fill_cells_without_end():
    index = VectorIndex(SIZE)
    index.reserve(5000)
    index.put(np.arange(5000), np.ones((5000, SIZE + 1), np.float32))
    assert len(index.near(np.ones(SIZE + 1, np.float32), only(np.arange(5000), 5000), 5000)) == 5000
