"""Lowers ATen's ops onto the builder. Importing a topic's file registers its ops."""
