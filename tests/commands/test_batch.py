"""`wince batch` and its manifest."""

import csv

import pytest
from PIL import Image

from support.commands import run_wince
from support.media import create_test_image
from wince import WinceError
from wince_cli.batch_manifest import read_manifest
from wince_cli.media_paths import iter_media_paths


@pytest.fixture
def media_directory(tmp_path):
    for index, name in enumerate(["pen 1/a.jpg", "pen 2/a.jpg", "pen 2/=é.jpg"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(create_test_image(100 + index)).save(tmp_path / name)
    return tmp_path


def parse_manifest(media_directory, text):
    (media_directory / "list.csv").write_text(text)
    entries = read_manifest(
        media_directory / "list.csv", media_directory, list(iter_media_paths(media_directory))
    ).entries
    return {str(path.relative_to(media_directory)): entry for path, entry in entries.items()}


def test_second_run_uploads_only_missing_files(server, farm, media_directory):
    def run_batch(*options):
        process = run_wince(
            "batch",
            ".",
            "--server",
            server.grpc_address,
            "--manifest",
            "list.csv",
            *options,
            cwd=media_directory,
            WINCE_KEY=farm.vet,
        )
        with (media_directory / "wince-results.csv").open() as table:
            return process, {row["file"]: row for row in csv.DictReader(table)}

    parse_manifest(media_directory, "File;Ear tag;Captured at\npen 1\\A.JPG;0042;2026-03-01 06:30+01:00\n")
    process, first = run_batch()
    assert (process.returncode, process.stdout[:17]) == (0, "3 sent, 0 already")
    assert [first["pen 1/a.jpg"][name] for name in ("animal", "captured_at", "verdict")] == [
        "0042",
        "2026-03-01T05:30:00Z",
        "inconclusive",
    ]

    (media_directory / "cut.jpg").write_bytes((media_directory / "pen 1/a.jpg").read_bytes()[:700])
    (media_directory / "empty.mp4").touch()
    process, second = run_batch("--farm", farm.name.upper())
    assert (process.returncode, process.stdout[:17]) == (1, "2 sent, 3 already")
    assert {name: second[name] for name in first} == first
    assert [second[name]["error"].split(":")[0] for name in ("cut.jpg", "empty.mp4")] == [
        "truncated_media",
        "empty_file",
    ]
    assert len(server.list_items("/v1/assessments", farm.vet)) == 4

    server.request("DELETE", f"/v1/assessments/{second['cut.jpg']['id']}", farm.farmer)
    (media_directory / "empty.mp4").unlink()
    process, third = run_batch()
    assert (process.returncode, "1 of those were deleted" in process.stdout, third) == (0, True, first)


@pytest.mark.parametrize("options", [[], ["--alerts"]])
def test_alerts_are_raised_only_with_flag(server, farm, positive_photo, tmp_path, options):
    (tmp_path / "a.jpg").write_bytes(positive_photo.read_bytes())
    run_wince("batch", ".", "--server", server.grpc_address, *options, cwd=tmp_path, WINCE_KEY=farm.vet)
    assert len(server.list_items("/v1/assessments", farm.vet, verdict="pain_signs")) == 1
    assert len(server.list_items("/v1/alerts", farm.vet)) == len(options)


@pytest.mark.parametrize(
    ("options", "message"),
    [("--key wrong", "valid key"), ("--farm Nowhere", "no such farm"), ("--server http://localhost", "gRPC address")],
)
@pytest.mark.embedded
def test_invalid_option_is_reported_and_keeps_previous_csv(server, media_directory, options, message):
    (media_directory / "wince-results.csv").write_text("earlier")
    process = run_wince(
        "batch", ".", *options.split(), cwd=media_directory, WINCE_KEY=server.key, WINCE_SERVER=server.grpc_address
    )
    assert (process.returncode, message in process.stderr, (media_directory / "wince-results.csv").read_text()) == (
        2,
        True,
        "earlier",
    )


def test_manifest_matches_paths_after_normalisation(media_directory):
    entries = parse_manifest(media_directory, "file,tag,date\n./pen 2/a.jpg,1,2026/03/01\n'=E\u0301.jpg,2,\n")
    assert {name: entry.animal for name, entry in entries.items()} == {"pen 2/a.jpg": "1", "pen 2/=é.jpg": "2"}


@pytest.mark.parametrize(
    "times",
    [("1.2.2026 18:30", "13.02.2026"), ("2/1/2026 6:30 PM", "2/13/2026"), ("1 Feb 2026 18:30", "2026-02-13")],
)
def test_manifest_parses_dates_of_several_locales(media_directory, times):
    entries = parse_manifest(
        media_directory, "file,tag,date,pen\npen 1/a.jpg,1,{},x\npen 2/a.jpg,2,{},y".format(*times)
    )
    assert [str(entry.captured_at) for entry in entries.values()] == ["2026-02-01 18:30:00", "2026-02-13 00:00:00"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,tag\na.jpg,1", "Line 2: 2 files"),
        ("file,tag\nb.jpg,1", "Line 2: no files"),
        ("file,tag\npen 1/a.jpg,1\npen 1/a.jpg,2", "Line 3: .* listed twice"),
        ("file,date\npen 1/a.jpg,01/02/2026", "day and month"),
        ("file,anmial\npen 1/a.jpg,1", "`anmial`"),
    ],
)
def test_ambiguous_manifest_is_rejected(media_directory, text, message):
    with pytest.raises(WinceError, match=message):
        parse_manifest(media_directory, text)


def test_manifest_uses_the_first_id_that_is_not_blank_or_zero(media_directory):
    entries = parse_manifest(
        media_directory, "file,ID,EID\npen 1/a.jpg,1,840003000000001\npen 2/a.jpg,2,0\n=é.jpg,,N/A"
    )
    assert [entry.animal for entry in entries.values()] == ["840003000000001", "2", None]
    entries = parse_manifest(media_directory, "id,file,tag\n1,pen 1/a.jpg,\n2,pen 2/a.jpg,7")
    assert [entry.animal for entry in entries.values()] == [None, "7"]


def test_results_keep_the_manifests_species_and_columns_in_file_order(server, farm, media_directory):
    (media_directory / "z.mp4").touch()  # It is rejected before the others are assessed.
    rows = [
        "file,Beast,species,group,=day,score",
        "pen 2/a.jpg,S7,Ovine,meloxicam,-1,2",
        "z.mp4,8,,placebo,,",
        "Total: 2",
    ]
    (media_directory / "list.csv").write_text("\n".join(rows))
    options = "--server", server.grpc_address, "--manifest", "list.csv", "--column", "animal=Beast"
    process = run_wince("batch", ".", *options, cwd=media_directory, WINCE_KEY=farm.vet)
    assert "Skipped line 4" in process.stderr
    results = list(csv.DictReader((media_directory / "wince-results.csv").read_text().splitlines()))
    columns = "file", "animal", "species", "group", "'=day", "manifest_score"
    assert [tuple(map(row.get, columns)) for row in results] == [
        ("pen 1/a.jpg", "", "cattle", "", "", ""),
        ("pen 2/=é.jpg", "", "cattle", "", "", ""),
        ("pen 2/a.jpg", "S7", "sheep", "meloxicam", "-1", "2"),
        ("z.mp4", "8", "cattle", "placebo", "", ""),
    ]
    assert results[2]["model"].startswith("sheep")
