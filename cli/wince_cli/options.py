"""Parameters that several commands share. Flags are explicit, so that renaming a parameter cannot rename a flag."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DEFAULT_DATA_DIRECTORY = Path("wince-data")
DEFAULT_SPECIES = "cattle"
SERVER_HELP = "The gRPC address, as HOST:PORT. TLS is used unless the host is this machine, or it begins with grpc://."

RecipeName = Literal["default", "paper"]
Species = Annotated[
    str, Option("--species", envvar="WINCE_SPECIES", help="Such as cattle or sheep. See `wince bundle list`.")
]
ModelPath = Annotated[
    Path | None, Option("--model", envvar="WINCE_MODEL", help="A bundle directory to use instead of the shipped ones.")
]
BasePath = Annotated[Path | None, Option("--base", help="The bundle to start from. Default: the shipped one.")]
Runtime = Annotated[
    str, Option("--runtime", envvar="WINCE_RUNTIME", help="openvino; torch, which uses a GPU if there is one; or cuda.")
]
DataDirectory = Annotated[
    Path, Option("--data-dir", envvar="WINCE_DATA_DIR", help="The directory for records, media and caches.")
]
AsJson = Annotated[bool, Option("--json", help="Print the output as JSON.")]
DatasetPath = Annotated[Path, Argument(exists=True, help="A table of file, animal and label, or its directory.")]
ApiKey = Annotated[
    str, Option("--key", envvar="WINCE_KEY", help="The API key. Prefer the variable: other users can read arguments.")
]
CaFile = Annotated[
    Path | None, Option("--ca-file", envvar="WINCE_CA_FILE", exists=True, help="A CA certificate to trust for TLS.")
]


def prepare_cache_directory(data_directory: Path) -> Path:
    """Create `data_directory`, readable by its owner only, and return the path of the feature cache in it."""
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return data_directory / "cache"
