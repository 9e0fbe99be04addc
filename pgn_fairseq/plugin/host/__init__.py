"""Every change that the plugin makes to fairseq itself, one to a file, with its reason.

They apply only to runs of our task: another architecture runs as fairseq would run it.
"""
