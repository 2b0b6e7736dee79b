"""The steps that roles call, as `steps.MODULE.FUNCTION`. Each takes a `Step`."""
