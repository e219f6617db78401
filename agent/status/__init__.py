"""HTTP: /devices, the page, metrics and health. Loaded only when used."""
