"""Blanks the metadata of a photo or clip, such as its GPS position, without decoding it or moving a byte."""
