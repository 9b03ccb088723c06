"""One module for each library that reads slides. Each turns a path into a `Source`."""
