"""One module a file format. Each turns an open file into `Cells`."""
