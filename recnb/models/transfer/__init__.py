"""The models of the CoWPiRec paper, which read item text, and their pre-training."""
