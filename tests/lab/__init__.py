"""The test lab: real kubelets and a real control plane that cannot harm the host. See docs/lab.md."""
