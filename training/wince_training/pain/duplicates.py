"""Finds duplicate files, and merges the animals that share one into a group for splitting."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from wince.geometry import FloatArray
from wince_training.common.splits import GroupArray
from wince_training.pain.features import THREAD_COUNT, Sample

MIN_CORRELATION = 0.92  # between the thumbnails of two aligned faces
BLOCK_ROWS = 1000  # bounds the memory of the correlation matrix


def find_duplicates(samples: Sequence[Sample], compare_clips: bool = True) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of samples with identical content, or with near-identical faces, mirrored or not.

    Without `compare_clips`, clips are not decoded, and match only by content.
    """
    first_index_by_digest: dict[str, int] = {}
    for index, sample in enumerate(samples):
        if (first_index := first_index_by_digest.setdefault(sample.example.digest, index)) != index:
            yield first_index, index
    indices = [i for i in first_index_by_digest.values() if compare_clips or samples[i].features.kind == "photo"]
    if not indices:
        return
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        thumbnails = np.array(list(executor.map(_create_thumbnail, (samples[index] for index in indices))))
    vectors, mirrored = thumbnails.reshape(len(indices), -1), thumbnails[..., ::-1].reshape(len(indices), -1)
    for start in range(0, len(indices), BLOCK_ROWS):
        block = vectors[start : start + BLOCK_ROWS]
        for row, column in np.argwhere(np.maximum(block @ vectors.T, block @ mirrored.T) > MIN_CORRELATION):
            if start + row < column:
                yield indices[start + row], indices[column]


def assign_groups(samples: Sequence[Sample]) -> GroupArray:
    """Return each sample's group: its animal, merged with any animal that has a duplicate of one of its files.

    Clips link animals only by identical content, because one similar frame does not make two clips duplicates.
    """
    animals = np.unique([sample.example.animal for sample in samples], return_inverse=True)[1]
    edges = [(animals[first], animals[second]) for first, second in find_duplicates(samples, compare_clips=False)]
    graph = coo_matrix((np.ones(len(edges)), np.array(edges, int).reshape(-1, 2).T), (animals.max() + 1,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][animals], np.intp)


def _create_thumbnail(sample: Sample) -> FloatArray:
    """Return the central 24 x 24 of a 32 x 32 grey thumbnail of the face, with zero mean and unit norm."""
    grey = cv2.resize(sample.load_face_crop().mean(-1), (32, 32), interpolation=cv2.INTER_AREA)[4:-4, 4:-4]
    return np.asarray((grey - grey.mean()) / max(np.linalg.norm(grey - grey.mean()), 1), np.float32)
