"""The S3 store on SeaweedFS."""

import pytest

from wince_api.common.errors import ApiError
from wince_api.settings import load_settings
from wince_api.storage.installation import open_storage
from wince_api.storage.s3 import S3Store


def test_deletion_erases_every_version(services):
    client = services.store.client
    client.create_bucket(Bucket="versioned")
    store = S3Store("versioned", "wince", services.store.endpoint, None, 60)
    store.write_object("a/unversioned", [b"0"])
    client.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    for key in ("a/media", "a/media", "a/hidden", "ab/media", "ab/media", "ab/media2"):
        store.write_object(key, [b"1"])
    client.delete_object(Bucket="versioned", Key="wince/a/hidden")  # as an interrupted purge leaves it
    store.delete_prefix("a")
    store.delete_object("ab/media")
    listing = client.list_object_versions(Bucket="versioned")
    assert [entry["Key"] for entry in listing["Versions"] + listing.get("DeleteMarkers", [])] == ["wince/ab/media2"]


def test_bucket_with_media_rejects_an_empty_database(services, tmp_path):
    def open_with_new_database():
        database_url, endpoint = services.database.create_database(), services.store.endpoint
        fields = {"s3_bucket": "wince", "s3_prefix": tmp_path.name, "s3_endpoint": endpoint}
        return open_storage(load_settings(data_dir=tmp_path, database_url=database_url, **fields))

    (storage := open_with_new_database()).store.write_object(f"{'a' * 32}/media", [b"x"])
    storage.engine.dispose()
    with pytest.raises(ApiError, match="database is missing: the one at WINCE_DATABASE_URL"):
        open_with_new_database()
