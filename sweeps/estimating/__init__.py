"""A sweep's scores on its unlabelled targets, which `estimate`, the report and the model card share."""
