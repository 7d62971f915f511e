"""`wince serve`, `wince work` and `wince move`."""

from typing import Annotated

from typer import Option, echo

from wince_cli.errors import exit_on_service_error
from wince_cli.options import DEFAULT_DATA_DIRECTORY, DataDirectory, ModelPath, Runtime

Host = Annotated[str, Option("--host", envvar="WINCE_HOST", help="The address to listen on.")]
Port = Annotated[int, Option("--port", envvar="WINCE_PORT", min=0, max=65535, help="For HTTP. 0 picks a free port.")]
GrpcPort = Annotated[int, Option("--grpc-port", envvar="WINCE_GRPC_PORT", min=0, max=65535, help="For gRPC.")]


def start_gateway(
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    grpc_port: GrpcPort = 50051,
    runs_inference: Annotated[
        bool, Option("--work/--no-work", envvar="WINCE_WORK", help="--no-work leaves inference to `wince work`.")
    ] = True,
    model_path: ModelPath = None,
    runtime: Runtime = "openvino",
) -> None:
    """Serve REST, gRPC and the web app."""
    from wince_api.settings import load_settings
    from wince_cli.runners.serve import run_gateway

    with exit_on_service_error():
        settings = load_settings(
            data_dir=data_directory, host=host, port=port, grpc_port=grpc_port, model=model_path, runtime=runtime
        )
        run_gateway(settings, runs_inference)


def start_worker(
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
    host: Host = "127.0.0.1",
    port: Port = 8001,
    model_path: ModelPath = None,
    runtime: Runtime = "openvino",
) -> None:
    """Process the job queue of a PostgreSQL installation. The port serves only health probes."""
    from wince_api.settings import load_settings
    from wince_cli.runners.serve import run_worker

    with exit_on_service_error():
        run_worker(load_settings(data_dir=data_directory, host=host, port=port, model=model_path, runtime=runtime))


def move_installation(data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY) -> None:
    """Copy a stopped embedded installation to WINCE_DATABASE_URL and WINCE_S3_BUCKET, and verify the copy."""
    from wince_api import move
    from wince_api.settings import load_settings

    with exit_on_service_error():
        summary = move.move_installation(load_settings(data_dir=data_directory), echo)
    counts = f"{summary.record_count:,} records and {summary.file_count:,} files"
    echo(f"Copied and verified {counts}. {data_directory} is unchanged.")
