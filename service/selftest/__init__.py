"""`counterflow selftest`: does this machine train, serve and answer rightly on its device?"""
