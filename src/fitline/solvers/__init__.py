"""The numerical methods: moments or blocks in, a solution out. Nothing here reads data or prints."""
