"""The pose model's loss."""

from types import SimpleNamespace

import torch
from torch import Tensor, nn

from wince.networks.face import FaceNetwork
from wince.pose.alignment import FaceAligner
from wince_training.pose.targets import Visibility, get_primary_keypoints

# isort: split
from ultralytics.utils.loss import v8PoseLoss  # Only after `wince.networks` has disabled its telemetry.


class PoseLoss(v8PoseLoss):  # type: ignore[misc]
    """ultralytics' pose loss, with a keypoint term for partial labels and for training from random weights.

    The original term has no gradient far from the target, and treats unlabelled keypoints as not visible.
    """

    def __init__(self, network: FaceNetwork, aligner: FaceAligner) -> None:
        network.yolo.args = SimpleNamespace(box=4.0, cls=1.0, dfl=1.0, pose=60.0, kobj=4.0)
        super().__init__(network.yolo, tal_topk=13)
        self.keypoint_weights = torch.ones(len(aligner.skeleton.keypoints), device=self.device)
        self.keypoint_weights[get_primary_keypoints(aligner)] = 2.0

    def calculate_keypoints_loss(
        self,
        anchor_mask: Tensor,
        target_indices: Tensor,
        targets: Tensor,
        strides: Tensor,
        boxes: Tensor,
        points: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return the position and visibility losses of the predicted `points` of the anchors in `anchor_mask`."""
        anchors = anchor_mask.nonzero(as_tuple=True)
        targets, points, boxes = targets[anchors[0], target_indices[anchors]], points[anchors], boxes[anchors]
        visibility, head_px = targets[..., 2], (boxes[:, 2:] - boxes[:, :2]).amax(1, keepdim=True).clamp(min=48)
        distances = (points[..., :2] * strides[0] - targets[..., :2]).norm(dim=-1) / head_px
        is_visible = visibility == Visibility.VISIBLE
        weights = self.keypoint_weights * (is_visible + 0.3 * (visibility == Visibility.HIDDEN))
        position_loss = (torch.log1p(distances / 0.1) * 0.1 * weights).sum() / weights.sum().clamp(min=1)

        is_labelled = (visibility != Visibility.UNKNOWN).any(1, keepdim=True).expand_as(visibility).float()
        visibility_loss = nn.functional.binary_cross_entropy_with_logits(
            points[..., 2], is_visible.float(), weight=is_labelled, reduction="sum"
        )
        return position_loss, visibility_loss / is_labelled.sum().clamp(min=1)
