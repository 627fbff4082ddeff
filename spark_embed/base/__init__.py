"""What every other package builds on: options, errors, files and progress."""
