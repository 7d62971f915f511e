"""The import of herd lists."""

from datetime import date

import pytest
from sqlalchemy import select

from support.server import parse_problem_response
from support.tables import build_workbook
from wince_api.database.tables import Animal

HERD_CSV = 'Tag,Name,Breed\n0042,Brûlée,Jersey\n982 000123456789,"Dot, the elder",\n'


@pytest.mark.parametrize(
    "content",
    [
        HERD_CSV.encode(),
        HERD_CSV.replace("Tag", "ID,Official tag").replace("\n0", "\n1,0").replace("\n9", "\n2,9").encode(),
        HERD_CSV.encode("utf-8-sig").replace(b"\n", b"\r\n"),
        HERD_CSV.replace(",", "\t").replace("\t the", ", the").encode("utf-16"),
        'Herd;;\n;;\nEAR TAG ; name;Breed\n="0042";Brûlée;Jersey\n\n982 000123456789;Dot, the elder\n;;\n'.encode(),
    ],
)
def test_import_accepts_spreadsheet_dialects(server, farm, import_herd_list, content):
    assert import_herd_list(content).json()["created"] == 2
    animals = server.list_items("/v1/animals", farm.vet)
    assert [(animal["tag"], animal["name"], animal["breed"]) for animal in animals] == [
        ("0042", "Brûlée", "Jersey"),
        ("982 000123456789", "Dot, the elder", None),
    ]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (HERD_CSV.encode("cp1252"), "UTF-8"),
        (b"tag\n1\n9.82E+14\n", "Line 3: a spreadsheet rounded"),
        (b"tag,name\n1,A\n1,B\n", "Line 3: the tag 1 is listed twice"),
        (b"tag,name\n1,A\n,B\n", "Line 3: tag"),
        (b"name\nDot\n", "`tag` column"),
        (b"tag,name\n0,A\n0,A\n", "Line 3: tag"),
        (b"tag,eid\n1,840003000000001\n2,840 003000000001\n", "Line 3: an id of 2 is listed twice"),
        (b"tag,eid\n0,8.4E+14\n", "Line 2: a spreadsheet rounded"),
        (b"tag,eid\n,8.4E+14\n", "Line 2: a spreadsheet rounded"),
        (b"tag,species\n1,cow\n2,Dairy\n", "Line 3: species='dairy' is not one of: cattle, sheep"),
        (b"tag,species\n1,cattle\n1,sheep\n1,\n", "Line 4: several species"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_invalid_herd_list_imports_nothing(server, farm, import_herd_list, content, expected_message):
    assert expected_message in import_herd_list(content).json()["detail"]
    assert server.list_items("/v1/animals", farm.vet) == []


def test_second_import_keeps_omitted_fields_and_animals(server, farm, import_herd_list):
    import_herd_list(HERD_CSV.encode("cp1252"), encoding="cp1252")
    summary = import_herd_list(b"tag,name,notes,weight\n0042,,Shy,3\n").json()
    assert (summary["created"], summary["updated"], summary["ignored_columns"]) == (0, 1, ["weight"])
    first_page = server.get("/v1/animals", farm.vet, limit=1).json()
    assert (first_page["items"][0]["name"], first_page["items"][0]["notes"]) == ("Brûlée", "Shy")
    remaining_animals = server.list_items("/v1/animals", farm.vet, cursor=first_page["next_cursor"])
    assert [animal["name"] for animal in remaining_animals] == ["Dot, the elder"]


@pytest.fixture
def list_fields(server, farm):
    """A function that returns the named columns of each of the farm's animals, ordered by tag."""

    def list_fields(*names):
        statement = select(Animal).where(Animal.farm.has(name=farm.name)).order_by(Animal.tag_key, Animal.species)
        with server.sessions() as session:
            return [tuple(getattr(animal, name) for name in names) for animal in session.scalars(statement)]

    return list_fields


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ID,EID\n1,840003000000001\n2,0\n3,0\n4,\n", [("1", "840003000000001"), *((tag, None) for tag in "234")]),
        ("RFID\n826 012345600001\n826012345600001\n", [("826 012345600001", "826 012345600001")]),
        ("Cow ID,EID tag\n0,840003000000001.0\n7,N/A\n", [("7", None), ("840003000000001", "840003000000001")]),
        ("name,id tag,id tag type\nFern,601,eid\n", [("601", None)]),
        ("National ID,Name\nUK 1234,Fern\n", [("UK 1234", None)]),
    ],
)
def test_each_row_is_one_animal_by_its_ids(import_herd_list, list_fields, text, expected):
    assert import_herd_list(text.encode()).json()["created"] == len(expected)
    assert list_fields("tag", "eid") == expected
    assert import_herd_list(text.encode()).json()["updated"] == len(expected)


@pytest.mark.parametrize(
    ("content", "expected_warning"),
    [
        (b"tag,eid\n1,8.4E+14\n2,8.4E+14\n", "Rounded ids were not read in 2 of 2 rows"),
        (b"tag,born\n1,01/02/2024\n2,unknown\n", "Line 2: the order of day and month"),
        (b"tag,born\n1,2024-01-02\n2,2019\n", "Line 3: `2019` is not a valid date"),
        (b"tag,born\n1,2999-01-02\n2,\n", "Line 2: birth_date=2999-01-02 is in the future"),
    ],
)
def test_unreadable_optional_column_is_reported(import_herd_list, list_fields, content, expected_warning):
    [warning] = import_herd_list(content).json()["warnings"]
    assert expected_warning in warning
    assert list_fields("tag", "eid", "birth_date") == [("1", None, None), ("2", None, None)]


def test_workbook_gives_species_pen_and_birth_date(import_herd_list, list_fields):
    rows = [
        ["Tag", "Species", "Group", "D.O.B.", "Sire"],
        [1, "Bovine", 4, date(2021, 3, 4)],
        [1, "sheep"],
        ["Total: 2"],
    ]
    assert import_herd_list(build_workbook(Herd=rows)).json() == {
        "created": 2,
        "updated": 0,
        "columns": {"tag": "Tag", "species": "Species", "pen": "Group", "birth_date": "D.O.B."},
        "ignored_columns": ["Sire"],
        "skipped_rows": [{"line": 4, "text": "Total: 2"}],
        "warnings": [],
    }
    assert list_fields("species", "pen", "birth_date") == [("cattle", "4", date(2021, 3, 4)), ("sheep", None, None)]


def test_unclear_header_lists_its_columns_for_mapping(import_herd_list, list_fields):
    content = b"Beast,Kind of mark,Calved\n601,eid,01/02/2024\n"
    assert parse_problem_response(response := import_herd_list(content)) == (422, "bad_table")
    assert response.json()["headings"] == ["Beast", "Kind of mark", "Calved"]
    import_herd_list(content, column=["tag=Beast", "birth_date=Calved"], date_order="mdy")
    assert list_fields("tag", "birth_date") == [("601", date(2024, 1, 2))]


def test_animal_is_matched_by_any_of_its_ids(import_herd_list, list_fields):
    import_herd_list(b"tag,name\n840003000000001,Fern\n")
    assert import_herd_list(b"ID,EID\n1,840 003000000001\n").json()["updated"] == 1
    assert import_herd_list(b"tag,breed\n840003000000001,Jersey\n").json()["updated"] == 1
    assert list_fields("tag", "name", "breed") == [("1", "Fern", "Jersey")]

    summary = import_herd_list(b"ID,EID\n1,840003000000002\n9,840003000000001\n").json()
    assert summary["warnings"] == ["Line 3: `tag` changed from 1 to 9."]
    assert list_fields("tag", "name") == [("1", None), ("9", "Fern")]
    assert "belongs to another animal, tag='9'" in import_herd_list(b"ID,EID\n1,840003000000001\n").json()["detail"]


def test_two_records_of_one_animal_are_reported(import_herd_list):
    import_herd_list(b"tag\n1\n840003000000001\n")
    [warning] = import_herd_list(b"tag,eid\n1,840003000000001\n").json()["warnings"]
    assert "second record, with the tag 840003000000001" in warning


def test_capture_with_any_id_finds_the_animal(server, farm, import_herd_list, create_assessment):
    import_herd_list(b"Tag,RFID,National ID\n7,826 012345600001,UK 123456 700001\n")
    for tag in ("826012345600001", "uk123456700001"):
        assert server.get(f"/v1/assessments/{create_assessment(tag, 0)}", farm.vet).json()["animal"] == "7"
