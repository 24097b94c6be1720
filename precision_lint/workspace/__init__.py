"""A project's files, their imports and what is cached about them."""
