"""File access: CSV and Parquet readers, header matching, value parsing, checksums and atomic writes."""
