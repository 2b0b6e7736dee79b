"""Holds a rollout at a step from outside, injects a fault, and observes what comes of it."""
