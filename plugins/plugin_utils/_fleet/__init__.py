"""What a run knows of its fleet, and what steps and platforms work with."""
