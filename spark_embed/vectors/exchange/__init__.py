"""Vector files of other tools. A format's module holds both its reader and its writer."""
