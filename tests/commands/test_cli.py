"""`wince assess`, `wince watch` and `wince keys`."""

import csv
import json
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version

import pytest
from PIL import Image

from support.commands import run_wince
from support.media import create_test_image, write_clip
from support.paths import REPOSITORY_ROOT
from wince_cli.formatting import ResultCsvWriter


@pytest.fixture
def media_directory(tmp_path):
    for name in ("a/cow.JPG", "b/cow.JPG", "=1+1 [red].png", "a/._cow.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(create_test_image()).save(tmp_path / name)
    write_clip(tmp_path / "b/clip.mp4", [create_test_image()] * 5)
    (tmp_path / "notes.txt").write_text("not media")
    return tmp_path


def test_json_output_keeps_order_and_continues_after_errors(media_directory):
    process = run_wince("assess", "b", "notes.txt", "gone.jpg", "a", "--json", cwd=media_directory)
    lines = [json.loads(line) for line in process.stdout.splitlines()]
    assert [(line["file"], line.get("verdict") or line["error"]["code"]) for line in lines] == [
        ("b/clip.mp4", "inconclusive"),
        ("b/cow.JPG", "inconclusive"),
        ("notes.txt", "unsupported_media"),
        ("gone.jpg", "unreadable_file"),
        ("a/cow.JPG", "inconclusive"),
    ]
    assert (process.returncode, process.stderr) == (1, "wince: skipped 1 file(s) in a: macOS metadata\n")


def test_assess_writes_summary_csv_and_overlays(media_directory):
    for _ in range(2):  # The second run must not assess the first run's overlays.
        process = run_wince("assess", ".", "--csv", "out.csv", "--overlay-dir", "out", cwd=media_directory)
    assert process.returncode == 0
    assert "=1+1 [red].png: Could not tell" in process.stdout
    assert "needs a vet" in " ".join(process.stdout.split())
    with (media_directory / "out.csv").open() as table:
        assert [row["file"] for row in csv.DictReader(table)] == [
            "'=1+1 [red].png",
            "a/cow.JPG",
            "b/clip.mp4",
            "b/cow.JPG",
        ]
    assert sorted(path.name for path in (media_directory / "out").iterdir()) == [
        "=1+1 [red].png.overlay.jpg",
        "clip.mp4.overlay.jpg",
        "clip.mp4.overlay.mp4",
        "cow-2.JPG.overlay.jpg",
        "cow.JPG.overlay.jpg",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--species llama", "only for: cattle"),
        ("--model a", "not a model bundle"),
        ("--csv b/cow.JPG", "name of a table"),
    ],
)
def test_invalid_option_is_reported_and_overwrites_nothing(media_directory, options, message):
    process = run_wince("assess", "a", *options.split(), cwd=media_directory)
    assert (process.returncode, message in process.stderr, "Traceback" in process.stderr) == (2, True, False)
    assert Image.open(media_directory / "b/cow.JPG").size == (320, 240)


def test_overlay_write_error_keeps_result(media_directory):
    shutil.copy(media_directory / "a/cow.JPG", media_directory / (long_name := "x" * 250 + ".jpg"))
    process = run_wince("assess", long_name, long_name * 2, "a", "--json", "--overlay-dir", "out", cwd=media_directory)
    assert ["verdict" in json.loads(line) for line in process.stdout.splitlines()] == [True, False, True]
    assert (process.returncode, "no overlay" in process.stderr) == (1, True)


def test_version_is_printed():
    process = run_wince("--version")
    assert (process.returncode, process.stdout) == (0, f"wince {version('wince')}\n")


def test_csv_gains_a_column_for_an_unknown_region(assessor, negative_photo, tmp_path):
    result = assessor.assess(negative_photo).result
    with ResultCsvWriter(tmp_path / "out.csv") as writer:
        writer.write_outcome("a.jpg", result)
        writer.write_outcome("b.jpg", result.model_copy(update={"regions": {"cheeks": result.regions["eyes"]}}))
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["file"], row["cheeks"]) for row in rows] == [
        ("a.jpg", ""),
        ("b.jpg", str(result.regions["eyes"].score)),
    ]


def test_empty_directory_is_reported(tmp_path):
    process = run_wince("assess", tmp_path)
    assert (process.returncode, "no photos or clips" in process.stdout) == (1, True)


def test_command_result_equals_library_result(assessor, negative_clip):
    line = json.loads(run_wince("assess", negative_clip, "--json").stdout)
    assert line == {"file": str(negative_clip), **assessor.assess(negative_clip).result.model_dump(mode="json")}


@pytest.mark.parametrize("location", [pytest.param("local", marks=pytest.mark.embedded), "server"])
def test_watch_scores_file_in_real_time(server, negative_clip, location):
    options = ["--server", server.grpc_address] if location == "server" else []
    process = run_wince("watch", negative_clip, "--json", *options, WINCE_KEY=server.key)
    scores = [json.loads(line) for line in process.stdout.splitlines()]
    assert [score["time_s"] for score in scores] == sorted({score["time_s"] for score in scores})
    assert scores[-1]["time_s"] > 2.9
    assert (scores[-1]["score"] < 0.5, scores[-1]["reason"], len(scores[-1]["box"])) == (True, None, 4)


def test_watch_reads_http_stream(tmp_path):
    write_clip(tmp_path / "a.ts", [create_test_image()] * 10)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as camera:
        threading.Thread(target=camera.serve_forever, daemon=True).start()
        process, missing_process = (
            run_wince("watch", f"http://127.0.0.1:{camera.server_port}/{name}", no_proxy="*") for name in ("a.ts", "b")
        )
        camera.shutdown()
    assert ("No face was found" in process.stdout, "has stopped" in process.stderr, process.returncode) == (
        True,
        True,
        2,
    )
    assert (missing_process.returncode, "could not be opened" in missing_process.stderr) == (2, True)


@pytest.mark.embedded
def test_remote_watch_reports_missing_file(server):
    process = run_wince("watch", "gone.mp4", "--server", server.grpc_address, WINCE_KEY=server.key)
    assert (process.returncode, process.stderr) == (2, "wince: There is no such file.\n")


def test_keys_are_created_listed_and_revoked(server):
    def run_keys_command(*arguments):
        return run_wince("keys", *arguments, "--data-dir", server.data_dir, **server.variables).stdout

    key = run_keys_command(
        "create", "--farm", "Upper", "--farm", "Lower", "--role", "vet", "--name", "Dr Ada"
    ).removesuffix("\n")
    assert [farm["name"] for farm in server.list_items("/v1/farms", key)] == ["Lower", "Upper"]
    [line] = [line for line in run_keys_command("list").splitlines() if "Dr Ada, vet of Lower, vet of Upper" in line]
    run_keys_command("revoke", line.split()[0])
    assert server.get("/v1/farms", key).status_code == 401


def test_readme_python_example_runs(negative_photo, tmp_path, monkeypatch, capsys):
    shutil.copy(negative_photo, tmp_path / "cow.jpg")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY_ROOT / "README.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.startswith("no_pain_signs")
