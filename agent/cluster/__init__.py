"""The API server: node capacity, DRA, and the objects that a config implies. Loaded only when used."""
