"""The glass box: traces, their arithmetic, a gradient checker, a diagnosis, and pages."""
