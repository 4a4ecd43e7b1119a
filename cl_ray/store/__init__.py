"""What has been learned, on any fsspec filesystem."""

from cl_ray.store.objects import Objects
from cl_ray.store.records import Entry, Manifest, Network, RouterRecord, Version
from cl_ray.store.store import Store, StoreLocation

__all__ = ["Entry", "Manifest", "Network", "Objects", "RouterRecord", "Store", "StoreLocation", "Version"]
