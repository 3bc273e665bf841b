"""Rollouts: each pull request, or direct commit, on its way through every stack and environment."""
