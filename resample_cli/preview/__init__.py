"""The pictures of `--preview`: gathering sections of two images, and drawing them."""
