"""The life of a call: its states, the rules that judge an answer, and the records that make it run once."""
