"""One Hypothesis state machine over two worlds: a site in memory, and real kubelets in the lab."""
