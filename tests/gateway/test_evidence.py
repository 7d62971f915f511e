import io

import av
from PIL import Image

from support.media import create_test_image, write_clip
from support.polling import wait_until
from support.server import parse_problem_response


def test_photo_has_media_track_overlay_and_region_crops(server, negative_photo):
    path = server.upload(negative_photo).headers["location"]
    for name in ("overlay", "regions/eyes", "regions/ears", "regions/muzzle"):
        assert Image.open(io.BytesIO(server.get(f"{path}/{name}.jpg").content)).format == "JPEG"
    assert Image.open(io.BytesIO(server.get(f"{path}/thumbnail.jpg").content)).size == (160, 160)
    media = server.get(f"{path}/media")
    assert (media.content, media.headers["content-type"]) == (negative_photo.read_bytes(), "image/jpeg")
    assert len(server.get(f"{path}/track").json()["frames"][0]["keypoints"]) == 30
    assert parse_problem_response(server.get(f"{path}/overlay.mp4")) == (404, "not_a_clip")


def test_overlay_clip_is_rendered_on_demand(server, tmp_path):
    response = server.upload(write_clip(tmp_path / "a.mp4", [create_test_image()] * 20), wait=0)
    path = response.headers["location"]
    assert response.status_code == 202
    assert server.get(path, wait=90).json()["result"]["reasons"][0]["code"] == "no_face"
    assert not server.store.has_object(f"{response.json()['id']}/overlay.mp4")
    assert parse_problem_response(server.get(f"{path}/regions/eyes.jpg")) == (404, "not_found")
    assert server.get(f"{path}/thumbnail.jpg").content == server.get(f"{path}/overlay.jpg").content

    clip_path = f"{path}/overlay.mp4"
    assert server.get(clip_path).status_code == 202
    wait_until(lambda: server.get(clip_path).status_code != 202)
    with av.open(io.BytesIO(server.get(clip_path).content)) as container:
        assert container.streams.video[0].frames == 20
    assert server.request("GET", clip_path, headers={"Range": "bytes=4-7"}).content == b"ftyp"


def test_signed_links_support_etags_and_ranges_and_are_scoped(server, farm, negative_photo):
    path = server.upload(negative_photo, farm.farmer).headers["location"]
    links = server.request("POST", f"{path}/links", farm.vet).json()["links"]
    region_files = {f"{kind}/{name}.jpg" for kind in ("regions", "heat") for name in ("eyes", "ears", "muzzle")}
    assert set(links) == {"media", "track", "overlay.jpg"} | region_files
    for name, link in links.items():
        response = server.request_anonymously(link)
        assert response.content == server.get(f"{path}/{name}", farm.farmer).content
        assert server.request_anonymously(link, headers={"If-None-Match": response.headers["etag"]}).status_code == 304
        assert server.request_anonymously(link, headers={"Range": "bytes=2-9"}).content == response.content[2:10]

    link = links["overlay.jpg"]
    for altered_link in (link.replace("overlay.jpg", "media"), link.replace("/overlay.jpg", ""), link + "x"):
        assert parse_problem_response(server.request_anonymously(altered_link)) == (401, "unauthenticated")
    vet_id = server.get("/v1/me", farm.vet).json()["id"]
    server.request("DELETE", f"/v1/farms/{farm.name}/members/{vet_id}", farm.farmer)
    assert parse_problem_response(server.request_anonymously(link)) == (404, "not_found")
