"""`streamlearn.batch` beside scikit-learn. Run `python -m bench.batch --help`."""
