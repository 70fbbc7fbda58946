"""Mutation fuzzers for our own parsers. A target takes a seeded generator, tries one input, and raises on a fault."""
