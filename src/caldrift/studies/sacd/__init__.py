"""Does confidence drift when a model builds on its own replies?"""
