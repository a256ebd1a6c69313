"""One typed function per command. Only here are the stages, plugins and reports put together."""
