"""Downloads from and submits to Kaggle, through its command-line client."""
