"""The object keys of an assessment's files, which all have the assessment's id as their prefix."""


def get_media_key(assessment_id: str) -> str:
    return f"{assessment_id}/media"


def get_track_key(assessment_id: str) -> str:
    return f"{assessment_id}/track.json"


def get_overlay_image_key(assessment_id: str) -> str:
    return f"{assessment_id}/overlay.jpg"


def get_thumbnail_key(assessment_id: str) -> str:
    return f"{assessment_id}/face-thumbnail.jpg"  # A region's name has no hyphen, so its key cannot collide.


def get_overlay_clip_key(assessment_id: str) -> str:
    return f"{assessment_id}/overlay.mp4"


def get_region_key(assessment_id: str, region: str) -> str:
    return f"{assessment_id}/{region}.jpg"


def get_heat_map_key(assessment_id: str, region: str) -> str:
    return f"{assessment_id}/{region}-heat.jpg"
