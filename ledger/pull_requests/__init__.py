"""The comment and the commit status on a pull request."""
