"""Times text generation beside llama.cpp, and transcription beside PyTorch."""
