"""A site: its table, its disclosure policy, its local fits and its connection."""
