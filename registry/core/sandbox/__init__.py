"""Code for child processes: decrypted deposits, crash reports, and the processes that run ONNX models."""
