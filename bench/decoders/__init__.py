"""Generating text and transcribing speech, beside ONNX Runtime and llama.cpp."""
