"""Large language models in int4, beside llama.cpp."""
