"""Skip-gram, CBOW and fastText."""
