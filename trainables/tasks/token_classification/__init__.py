"""Token classification within a trial."""
