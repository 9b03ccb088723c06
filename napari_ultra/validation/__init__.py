"""A blinded sample of tiles, its readings and its report."""
