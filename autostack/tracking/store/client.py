# FORWARDER
from autostack.tracking.store.store import Store as Store
from autostack.tracking.store.store import StoreError as StoreError
from autostack.tracking.store.store import open_store as open_store
from autostack.tracking.store.store import timestamp as timestamp
from autostack.tracking.store.store import using as using
