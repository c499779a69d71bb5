"""Inspecting a network: traces, their arithmetic, a gradient checker, a diagnosis, and pages."""
