"""What every layer shares: errors, findings, check results, wording and label selectors."""
