"""Process-level services: threads, memory, logging, profiling, experiment imports and the Keras backend."""
