"""The terminal reviewer. Only `app` and `dialogs` need Textual."""
