"""What a sweep's report says, section by section."""
