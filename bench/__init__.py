"""Times Sardonyx beside ONNX Runtime and OpenVINO. Start with ``python -m bench --help``.

``catalog`` names the workloads and ``recipes`` builds their files, once, into ``cache``.
``harness`` starts a fresh ``worker`` process for every measurement, and ``report`` turns the
measurements into tables.
"""
