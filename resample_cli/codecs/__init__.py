"""Compression: the codecs, and the one step that encodes an output's chunks in order."""
