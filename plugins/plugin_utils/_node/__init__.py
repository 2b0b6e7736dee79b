"""The controller's side of the node protocol: what it asks of a node, and what the answers mean."""
