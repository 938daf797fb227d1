"""Wrappers that join a teacher to environments and data loaders."""
