"""The demo: a digit classifier, and 100 MNIST digits that it was not trained on.

MNIST and its labels are the work of LeCun, Cortes and Burges. train.py makes both files.
"""

from pathlib import Path

MODEL = Path(__file__).with_name("digits.tflite")
DIGITS = Path(__file__).with_name("digits.npz")
