"""The steps of reading a photo: repair, the memory limit, metadata and conversion to RGB."""
