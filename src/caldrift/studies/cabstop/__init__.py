"""Does stopping a chain of reasoning early improve calibration?"""
