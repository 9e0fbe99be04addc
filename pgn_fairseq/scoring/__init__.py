"""ROUGE, BLEU, chrF, and figures on repetition and copying."""
