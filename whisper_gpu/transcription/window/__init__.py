"""One excerpt to its text. transcribe.py tells the procedure: decode, judge, retry."""
