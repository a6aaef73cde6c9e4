"""Shuffle, shard and sample datasets larger than memory."""
