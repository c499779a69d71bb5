"""The kernels' source, imported only when one must be compiled.

Each public function here is a factory: given a `CpuTarget` and some names (an activation, a loss, a
rule), it returns a `Kernel`. Shapes are never options, so one compilation serves them all.
Kernels check no bounds.
"""
