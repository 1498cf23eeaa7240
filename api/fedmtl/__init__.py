"""Federated multi-task linear models."""
