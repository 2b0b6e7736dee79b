---
# No nodes. Alone, because it compacts etcd and changes how the API server shares out its capacity.
alone: true
