"""Every patch that the plugin applies to fairseq itself, each with its reason.

They apply only to runs of our task: another architecture runs as fairseq would run it.
"""
