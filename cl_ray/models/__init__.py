"""The routers, and a folder for each kind of expert. `kinds.py` lists the kinds."""
