from wince_cli.media_paths import iter_media_paths


def test_directory_scan_reports_every_skipped_file(tmp_path, capsys, monkeypatch):
    media_names = ["barn/a.dav", "barn/b.H264", "barn/c.mjpeg", "cow.jpg", "cow.left.jpg", "no-suffix"]
    output_names = [f"cow.jpg.{suffix}" for suffix in ("overlay.jpg", "overlay.mp4", "eyes.jpg", "left_cheek.jpg")]
    for name in [*media_names, *output_names, ".trash/old.jpg", "barn/d.braw"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("barn")
    monkeypatch.chdir(tmp_path)
    assert [str(path) for path in iter_media_paths(tmp_path.relative_to(tmp_path))] == media_names
    assert capsys.readouterr().err.splitlines() == [
        "wince: skipped .trash: hidden",
        "wince: skipped barn/d.braw: not a photo or video extension",
        "wince: skipped link: a link to a directory",
        "wince: skipped 4 file(s) in .: output of --overlay-dir",
    ]
