"""Does calibration drift with the reasoning budget?"""
