#!/bin/sh
# Runs SeaweedFS with one bucket: start.sh DIRECTORY BUCKET [OPTION...]
# Only its S3 port asks for credentials, so it listens on loopback alone.
set -eu
: "${AWS_ACCESS_KEY_ID:?}" "${AWS_SECRET_ACCESS_KEY:?}"
directory=$1 bucket=$2 master_port=${MASTER_PORT:-9333}
shift 2

ask() { echo "$1" | timeout 20 weed shell -master "127.0.0.1:$master_port" 2>&1; }
(
    # Without -fsync, it would acknowledge what a power cut can still lose.
    for _ in $(seq 120); do
        sleep 0.5
        ask "fs.configure -locationPrefix /buckets/$bucket/ -fsync -apply" | grep -q '"fsync": *true' && break
    done
    ask s3.bucket.list | grep -qw "$bucket" || ask "s3.bucket.create -name $bucket"
) &
exec weed server -dir "$directory" -ip 127.0.0.1 -ip.bind 127.0.0.1 -master.port "$master_port" -master.telemetry=false \
    -master.volumeSizeLimitMB 1024 -volume.max 0 -s3 -s3.iam=false -s3.port.iceberg 0 "$@"
