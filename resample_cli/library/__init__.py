"""The functions on arrays. Import them from `resample_cli`; nothing here is public."""
