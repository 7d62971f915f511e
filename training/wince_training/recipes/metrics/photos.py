"""Metrics on labelled photos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wince.assessor import Assessor
from wince.geometry import compute_iou, is_inside_box
from wince.media.frame import RgbFrame
from wince.media.photo import Photo
from wince.pose.alignment import FaceAligner
from wince.schemas.result import Result
from wince_training.evaluation.statistics import bootstrap_statistic, estimate_auc
from wince_training.labels.images import LabelledHead, LabelledImage
from wince_training.recipes.metrics.robustness import collect_changes, map_concurrently, measure_robustness
from wince_training.recipes.metrics.table import Metric, MetricTable, build_metric, build_table, measure_proportion

MIN_CLOSE_UP_FRACTION, MIN_CLOSE_UP_PX = 0.25, 80
MAX_SECOND_HEAD_RATIO = 0.7
MAX_ABSENT_SIGN = 0.25  # the lowest step above 0 of the finer rating scale


@dataclass(frozen=True)
class AssessedPhoto:
    image: LabelledImage
    head: LabelledHead  # the largest
    result: Result

    @property
    def is_close_up(self) -> bool:
        frame, size = self.image.frame, self.head.size
        is_alone = all(head.size < MAX_SECOND_HEAD_RATIO * size for head in self.image.heads if head is not self.head)
        return is_alone and size >= max(MIN_CLOSE_UP_PX, MIN_CLOSE_UP_FRACTION * max(frame.width, frame.height))

    @property
    def is_detected(self) -> bool:
        face = self.result.face
        return face is not None and bool(compute_iou(np.array(face.box), self.head.box_xyxy) >= 0.5)

    @property
    def sign_count(self) -> int:
        return sum(self.head.get_sign(region) >= 1 for region in self.head.ratings)

    def is_calm(self, required_regions: Sequence[str]) -> bool:
        """Return whether every labelling scored the required regions, and none found a sign in any region."""
        ratings = [rating or 0 for region_ratings in self.head.ratings.values() for rating in region_ratings]
        return all(self.head.get_clarity(name) == 1 for name in required_regions) and max(ratings) <= MAX_ABSENT_SIGN


def assess_frame(assessor: Assessor, frame: RgbFrame) -> Result:
    return assessor.assess_media(Photo(frame, None)).result


def assess_photos(assessor: Assessor, images: Sequence[LabelledImage]) -> list[AssessedPhoto]:
    """Assess those of `images` that show the bundle's species."""

    def assess_photo(image: LabelledImage) -> AssessedPhoto:
        return AssessedPhoto(image, max(image.heads, key=lambda head: head.size), assess_frame(assessor, image.frame))

    return map_concurrently(assess_photo, [im for im in images if im.heads and not im.heads[0].is_other_species])


def measure_photos(assessor: Assessor, images: Sequence[LabelledImage]) -> dict[str, MetricTable]:
    """Return tables by title."""
    photos = assess_photos(assessor, images)
    by_kind = {kind: [p for p in photos if p.image.kind == kind] for kind in sorted({p.image.kind for p in photos})}
    by_view = {
        view: [p for p in photos if p.head.pose and p.head.view == view] for view in ("front", "half", "profile")
    }
    changes = [
        collect_changes(photo.image.frame, photo.result.verdict, lambda frame: assess_frame(assessor, frame).verdict)
        for photo in photos
        if photo.is_close_up and photo.result.verdict != "inconclusive"
    ]
    return {
        title: build_table({name: measure_accuracy(group, assessor.aligner) for name, group in groups.items()})
        for title, groups in {"Test photos": {"all": photos} | by_kind, "Test photos by view": by_view}.items()
    } | {
        "Test photos: perturbed close-ups": build_table({"all": measure_robustness(changes)}),
        "Test photos: negatives": build_table({"all": _measure_rejections(assessor, images)}),
    }


def measure_accuracy(photos: Sequence[AssessedPhoto], aligner: FaceAligner) -> Iterator[tuple[str, Metric]]:
    close_ups = [photo for photo in photos if photo.is_close_up]
    yield "close-ups detected", measure_proportion(photo.is_detected for photo in close_ups)
    are_boxed = (_has_parts_in_boxes(photo, aligner) for photo in close_ups if photo.head.pose)
    yield "close-ups with each part's centre in its region's boxes", measure_proportion(are_boxed)
    errors = np.array(
        [error for photo in close_ups if photo.is_detected for error in _list_part_errors(photo, aligner)]
    )
    median_error = bootstrap_statistic(lambda indices: float(np.median(errors[indices])), np.arange(len(errors)))
    yield f"{aligner.skeleton.region_names[0]}: median position error", build_metric(median_error, len(errors))

    for region in aligner.skeleton.required_regions:
        pairs = [(p.head.get_sign(region), p.result.regions[region].score) for p in photos if p.is_detected]
        scored = [
            (sign >= 1, score) for sign, score in pairs if score is not None and (sign >= 1 or sign <= MAX_ABSENT_SIGN)
        ]
        auc = estimate_auc([is_present for is_present, _ in scored], [score for _, score in scored])
        yield f"{region}: AUC for a labelled sign", build_metric(auc, len(scored))

    subsets = {
        "calm close-ups": [photo for photo in close_ups if photo.is_calm(aligner.skeleton.required_regions)],
        "signs in one region": [photo for photo in photos if photo.sign_count == 1],
        "signs in two regions": [photo for photo in photos if photo.sign_count >= 2],
    }
    for name, subset in subsets.items():
        for verdict in ("pain_signs", "no_pain_signs"):
            yield f"{name}: {verdict}", measure_proportion(photo.result.verdict == verdict for photo in subset)


def _has_parts_in_boxes(photo: AssessedPhoto, aligner: FaceAligner) -> bool:
    frame, regions = photo.image.frame, list(photo.result.regions.values())
    for indices, region_index in zip(aligner.part_keypoints, aligner.part_regions, strict=True):
        centre_xy = photo.head.points_xy[indices].mean(0).clip(0, [frame.width - 1, frame.height - 1])
        is_boxed = any(is_inside_box(centre_xy, np.array(box)) for box in regions[region_index].boxes)
        if photo.head.has_keypoints(indices) and not is_boxed:
            return False
    return True


def _list_part_errors(photo: AssessedPhoto, aligner: FaceAligner) -> list[float]:
    """Return the error of the centre of each part of the first region, over its distance to the end of the axis."""
    assert photo.result.face
    expected_xy, actual_xy = photo.head.points_xy, np.array([(p.x, p.y) for p in photo.result.face.keypoints])
    errors = []
    for part in np.flatnonzero(aligner.region_part_mask[0]):
        centre_xy = expected_xy[indices := aligner.part_keypoints[part]].mean(0)
        distance = np.linalg.norm(expected_xy[aligner.axis_end].mean(0) - centre_xy)
        errors.append(float(np.linalg.norm(actual_xy[indices].mean(0) - centre_xy) / distance))
    return [error for error in errors if not np.isnan(error)]


def _measure_rejections(assessor: Assessor, images: Sequence[LabelledImage]) -> Iterator[tuple[str, Metric]]:
    subsets = {
        "other animals": [image.frame for image in images if any(head.is_other_species for head in image.heads)],
        "no head, or only a muzzle": [image.frame for image in images if not image.heads],
        "the half of a photo beside its heads": [frame for image in images if (frame := _crop_beside_heads(image))],
    }
    for name, frames in subsets.items():
        verdicts = map_concurrently(lambda frame: assess_frame(assessor, frame).verdict, frames)
        yield f"{name}: inconclusive", measure_proportion(verdict == "inconclusive" for verdict in verdicts)


def _crop_beside_heads(image: LabelledImage) -> RgbFrame | None:
    """Return the strip left or right of all heads, if it is at least half of the image. It may show a body."""
    if not image.heads:
        return None
    pixels, boxes = image.frame.pixels, np.array([head.box_xyxy for head in image.heads]).astype(int)
    strip = max(pixels[:, : boxes[:, 0].min()], pixels[:, boxes[:, 2].max() :], key=np.size)
    return RgbFrame.from_pixels(np.ascontiguousarray(strip)) if strip.size >= pixels.size / 2 else None
