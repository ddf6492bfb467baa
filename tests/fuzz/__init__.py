"""libFuzzer targets for the formats that Ingot reads."""
