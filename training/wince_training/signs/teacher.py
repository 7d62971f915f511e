"""The teacher: a frozen DINOv2, with a ridge regression from its features to each region's sign.

With few animals, that generalises better than a network that is trained on their scores directly.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import timm
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from wince.networks.preprocessing import normalize_contrast
from wince.pose.alignment import FaceAligner
from wince_training.common.optimization import DEVICE
from wince_training.signs.examples import SignExample

INPUT_PX, BATCH_SIZE = 112, 32
RIDGE_PENALTY = 1.0  # for standardised features, and sample weights that sum to 1
WEB_WEIGHT = 0.1  # of a web photo in the regression, relative to its sampling weight
# How far a target moves from the regression's sign to the example's own. People's scores are weak labels of a frame.
WEB_LABEL_FRACTION, OBSERVATION_LABEL_FRACTION = 0.7, 0.15


@torch.no_grad()
def encode_examples(
    model_name: str, examples: Sequence[SignExample], aligner: FaceAligner, crop_px: int, grid_size: int
) -> Tensor:
    """Encode the unaugmented crop of each part of `examples`, in order, as (crop_count, 1 + grid_size ** 2, channels).

    The class token comes first, then the patch tokens, pooled to the grid of the student's feature map.
    """
    model = timm.create_model(model_name, pretrained=True, img_size=INPUT_PX).to(DEVICE).eval()
    crops = [
        example.image.frame.extract_crop(aligner.get_part_crops(np.nan_to_num(example.head.points_xy))[part], crop_px)
        for example in examples
        for part in example.part_indices
    ]
    outputs = []
    for batch in torch.split(torch.from_numpy(np.array(crops)), BATCH_SIZE):
        images = nn.functional.interpolate(normalize_contrast(batch.to(DEVICE)), INPUT_PX, mode="bilinear")
        tokens = model.forward_features(images)
        patches = tokens[:, 1:].transpose(1, 2).unflatten(2, model.patch_embed.grid_size)
        cells = nn.functional.adaptive_avg_pool2d(patches, grid_size).flatten(2).transpose(1, 2)
        outputs.append(torch.cat([tokens[:, :1], cells], 1).half().cpu())
    return torch.cat(outputs)


def relabel_examples(examples: Sequence[SignExample], tokens: Sequence[Tensor]) -> list[SignExample]:
    """Fit the regression for each region, and blend its signs into `examples`. `tokens` are those of their parts."""
    # The class token and the central cell. The other cells hold more background.
    features = np.array([parts[:, [0, parts.shape[1] // 2]].float().mean(0).ravel().numpy() for parts in tokens])
    signs, regions = np.array([(example.sign, example.region_index) for example in examples]).T
    weights = np.array([example.weight * (1.0 if example.animal else WEB_WEIGHT) for example in examples])
    predicted = signs.copy()
    for region in np.unique(regions[~np.isnan(signs)]):
        mask = (regions == region) & ~np.isnan(signs)
        inputs = StandardScaler().fit_transform(features[mask])
        model = Ridge(RIDGE_PENALTY).fit(inputs, signs[mask], weights[mask] / weights[mask].sum())
        predicted[mask] = model.predict(inputs).clip(0, 2)
    fractions = np.where([bool(item.animal) for item in examples], OBSERVATION_LABEL_FRACTION, WEB_LABEL_FRACTION)
    blended = predicted + fractions * (signs - predicted)
    return [replace(example, sign=float(sign)) for example, sign in zip(examples, blended, strict=True)]
