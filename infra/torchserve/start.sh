#!/usr/bin/env bash
# Runs TorchServe in the foreground until SIGTERM: start.sh MODEL_STORE RUN_DIRECTORY
# MODEL_STORE holds wince.mar. The tokens appear in RUN_DIRECTORY/key_file.json. Clips are downloaded to
# RUN_DIRECTORY too, so put it on a disk.
set -euo pipefail
script_directory=$(realpath "$(dirname "$0")")
model_store=$(realpath "${1:?Usage: start.sh MODEL_STORE RUN_DIRECTORY}")
mkdir -p -m 700 "${2:?Usage: start.sh MODEL_STORE RUN_DIRECTORY}"
cd "$2"

# Its sockets, pid file and unpacked models go here, so that two servers on one machine do not collide.
rm -rf key_file.json tmp
mkdir tmp
export TMPDIR=$PWD/tmp TEMP=$PWD/tmp

trap 'torchserve --stop --foreground' TERM INT
torchserve --start --foreground --no-config-snapshots --model-store "$model_store" \
    --ts-config "$script_directory/config.properties" --log-config "$script_directory/log4j2.xml" &
wait
