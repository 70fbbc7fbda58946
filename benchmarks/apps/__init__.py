"""The same agent, written for each server under test."""
